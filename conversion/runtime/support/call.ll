; One run: its memory, its calls of the host, and how it is stopped.

declare ptr @aligned_alloc(i64, i64)
declare i32 @madvise(ptr, i64, i32)
declare i32 @getpid()
declare i64 @pthread_self()
declare i32 @clock_gettime(i32, ptr)

; A workspace is its size, then at byte 4096 the arena, then the scratch memory of each thread.
; One is kept between runs, since fresh pages cost more than most kernels.
define internal ptr @take_workspace(ptr %program, i64 %size) {
entry:
  %idle = atomicrmw xchg ptr %program->idle_workspace, ptr null acquire
  %is_missing = icmp eq ptr %idle, null
  br i1 %is_missing, label %allocate, label %measure
measure:
  %held = load i64, ptr %idle
  %fits = icmp uge i64 %held, %size
  br i1 %fits, label %reuse, label %allocate
reuse:
  ret ptr %idle
allocate:
  call void @free(ptr %idle)
  %padded = add i64 %size, 4095
  %whole = and i64 %padded, -4096
  %fresh = call ptr @aligned_alloc(i64 4096, i64 %whole)
  %failed = icmp eq ptr %fresh, null
  br i1 %failed, label %done, label %label
label:
  store i64 %whole, ptr %fresh
  %is_large = icmp uge i64 %whole, 4194304
  br i1 %is_large, label %advise, label %done
advise:
  call i32 @madvise(ptr %fresh, i64 %whole, i32 14) ; MADV_HUGEPAGE
  br label %done
done:
  ret ptr %fresh
}

; Keeps a workspace, or null, for the next run, and frees the one that was kept.
define void @runtime.keep_workspace(ptr %program, ptr %workspace) {
  %other = atomicrmw xchg ptr %program->idle_workspace, ptr %workspace acq_rel
  call void @free(ptr %other)
  ret void
}

; Gives the status of a failure, or 0 for null, and leaves its text in the call.
define internal i32 @report(ptr %call, ptr %failure) {
entry:
  store ptr null, ptr %call->message
  %succeeded = icmp eq ptr %failure, null
  br i1 %succeeded, label %well, label %failed
well:
  ret i32 0
failed:
  %text = getelementptr i64, ptr %failure, i64 1
  store ptr %text, ptr %call->message
  %status = load i64, ptr %failure
  %narrow = trunc i64 %status to i32
  ret i32 %narrow
}

define i32 @runtime.run(ptr %program, ptr %arguments, ptr %results, ptr %call) {
entry:
  %context = alloca [sizeof(context) x i8], align 64
  call void @llvm.memset.p0.i64(ptr %context, i8 0, i64 sizeof(context), i1 false)
  %wanted = load i64, ptr %call->threads
  %some = call i64 @llvm.smax.i64(i64 %wanted, i64 1)
  %threads = call i64 @llvm.smin.i64(i64 %some, i64 MOST_THREADS)
  %arena_bytes = load i64, ptr %program->arena_bytes
  %each = load i64, ptr %program->scratch_bytes
  %scratch_start = add i64 %arena_bytes, 4096
  %all_scratch = mul i64 %each, %threads
  %size = add i64 %scratch_start, %all_scratch
  %workspace = call ptr @take_workspace(ptr %program, i64 %size)
  %has_none = icmp eq ptr %workspace, null
  br i1 %has_none, label %refuse, label %start
refuse:
  %refusal = call i32 @report(ptr %call, ptr @no_memory)
  ret i32 %refusal
start:
  %arena = getelementptr i8, ptr %workspace, i64 4096
  %scratch = getelementptr i8, ptr %workspace, i64 %scratch_start
  %globals = load ptr, ptr %program->globals
  %caller = call i64 @pthread_self()
  %now = call i64 @runtime.clock()
  store i64 %now, ptr %context->last_poll
  store ptr %globals, ptr %context->globals
  store ptr %program, ptr %context->program
  store ptr %call, ptr %context->call
  store ptr %scratch, ptr %context->scratch
  store i64 %threads, ptr %context->threads
  store i64 %caller, ptr %context->caller
  %run = load ptr, ptr %program->run
  ; XLA's threads flush subnormals. A worker would keep the mode of the run that started it.
  %callers_mode = call i64 @swap_float_mode(i64 IEEE_MODE)
  call void %run(ptr %context, ptr %scratch, ptr %arena, ptr %arguments, ptr %results)
  call i64 @swap_float_mode(i64 %callers_mode)
  call void @free_all(ptr %context)
  call void @runtime.keep_workspace(ptr %program, ptr %workspace)
  %heap = load i64, ptr %context->peak_bytes
  %peak = add i64 %heap, %arena_bytes
  store i64 %peak, ptr %call->peak_bytes
  %failure = load ptr, ptr %context
  %status = call i32 @report(ptr %call, ptr %failure)
  ret i32 %status
}

; Nanoseconds
define i64 @runtime.clock() {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 1, ptr %time) ; CLOCK_MONOTONIC
  %seconds = load i64, ptr %time
  %part = getelementptr i64, ptr %time, i64 1
  %nanoseconds = load i64, ptr %part
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %nanoseconds
  ret i64 %now
}

; The call's `should_stop`, or null if it has none or this is a worker.
define internal ptr @watcher_of(ptr %context) {
entry:
  %call = load ptr, ptr %context->call
  %should_stop = load ptr, ptr %call->should_stop
  %is_unwatched = icmp eq ptr %should_stop, null
  br i1 %is_unwatched, label %none, label %identify
identify:
  %caller = load i64, ptr %context->caller
  %self = call i64 @pthread_self()
  %is_caller = icmp eq i64 %self, %caller
  br i1 %is_caller, label %found, label %none
found:
  ret ptr %should_stop
none:
  ret ptr null
}

; Asks the caller whether to stop, on its own thread, if it was last asked over 20 ms ago.
define void @runtime.poll(ptr %context) {
entry:
  %should_stop = call ptr @watcher_of(ptr %context)
  %is_unwatched = icmp eq ptr %should_stop, null
  br i1 %is_unwatched, label %done, label %look
look:
  %now = call i64 @runtime.clock()
  %last = load i64, ptr %context->last_poll
  %elapsed = sub i64 %now, %last
  %is_due = icmp sge i64 %elapsed, 20000000
  br i1 %is_due, label %ask, label %done
ask:
  store i64 %now, ptr %context->last_poll
  %call = load ptr, ptr %context->call
  %user = load ptr, ptr %call->user
  %answer = call i32 %should_stop(ptr %user)
  %goes_on = icmp eq i32 %answer, 0
  br i1 %goes_on, label %done, label %stop
stop:
  store atomic ptr @stopped, ptr %context monotonic, align 8
  br label %done
done:
  ret void
}

; Only Python runs routines. On its main thread the request goes through `should_stop`, which alone
; can catch what a signal's handler raises.
define void @runtime.call_host(ptr %context, i64 %number, ptr %words) {
entry:
  %request = alloca [sizeof(request) x i8], align 8
  %failure = load atomic ptr, ptr %context monotonic, align 8
  %is_well = icmp eq ptr %failure, null
  br i1 %is_well, label %ask, label %done
ask:
  %program = load ptr, ptr %context->program
  %call = load ptr, ptr %context->call
  %server = load ptr, ptr %program->server
  store ptr %server, ptr %request->server
  store ptr %call, ptr %request->call
  store i64 %number, ptr %request->number
  store ptr %words, ptr %request->words
  %host = load ptr, ptr %program->host
  %watcher = call ptr @watcher_of(ptr %context)
  %is_unwatched = icmp eq ptr %watcher, null
  %receiver = select i1 %is_unwatched, ptr %host, ptr %watcher
  %answer = call i32 %receiver(ptr %request)
  %goes_on = icmp eq i32 %answer, 0
  br i1 %goes_on, label %done, label %stop
stop:
  store atomic ptr @stopped, ptr %context monotonic, align 8
  br label %done
done:
  ret void
}
