; What compiled programs call: a heap that a failed run cannot leak from, and a thread pool.
; The records are those of runtime.py.

%Context = type {i64, ptr, ptr, i64, ptr, i64, i64} ; failure, pool, host, lock, blocks, live, peak
%Block = type {ptr, ptr, i64, i64}                  ; next, what points to it, size, padding
%Pool = type {i64, i64, i64, i64, i64, i64, ptr, ptr, ptr, i64, [6 x i64], [0 x [16 x i64]]}
; threads, pipe to read, pipe to write, sleepers, taken, gate, task, context, record, count,
; padding, and for each thread the next task of its share, in a cache line of its own.
; The gate holds: in bit 0 whether it is open, from bit 1 the workers inside, from bit 32 the job.

declare ptr @malloc(i64)
declare void @free(ptr)
declare i64 @read(i32, ptr, i64)
declare i64 @write(i32, ptr, i64)
declare i32 @sched_yield()
declare i64 @llvm.uadd.sat.i64(i64, i64)
declare i64 @llvm.umax.i64(i64, i64)

define void @runtime_call_host(ptr %context, i64 %number, ptr %words) {
  %slot = getelementptr %Context, ptr %context, i64 0, i32 2
  %host = load ptr, ptr %slot
  call void %host(i64 %number, ptr %words)
  ret void
}

; The heap

define internal void @lock(ptr %context) {
entry:
  %lock = getelementptr %Context, ptr %context, i64 0, i32 3
  br label %try
try:
  %was = atomicrmw xchg ptr %lock, i64 1 acquire
  %was_free = icmp eq i64 %was, 0
  br i1 %was_free, label %done, label %try
done:
  ret void
}

define internal void @account_and_unlock(ptr %context, i64 %change) {
  %live_slot = getelementptr %Context, ptr %context, i64 0, i32 5
  %peak_slot = getelementptr %Context, ptr %context, i64 0, i32 6
  %old_live = load i64, ptr %live_slot
  %old_peak = load i64, ptr %peak_slot
  %live = add i64 %old_live, %change
  %peak = call i64 @llvm.umax.i64(i64 %live, i64 %old_peak)
  store i64 %live, ptr %live_slot
  store i64 %peak, ptr %peak_slot
  %lock = getelementptr %Context, ptr %context, i64 0, i32 3
  store atomic i64 0, ptr %lock release, align 8
  ret void
}

; Makes %slot point to %block, which may be null, and tells the block so.
define internal void @link(ptr %slot, ptr %block) {
entry:
  store ptr %block, ptr %slot
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %done, label %tell
tell:
  %back = getelementptr %Block, ptr %block, i64 0, i32 1
  store ptr %slot, ptr %back
  br label %done
done:
  ret void
}

define ptr @runtime_allocate(ptr %context, i64 %size) {
entry:
  %total = call i64 @llvm.uadd.sat.i64(i64 %size, i64 32)
  %block = call ptr @malloc(i64 %total)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %none, label %list
list:
  %size_slot = getelementptr %Block, ptr %block, i64 0, i32 2
  store i64 %size, ptr %size_slot
  %head = getelementptr %Context, ptr %context, i64 0, i32 4
  call void @lock(ptr %context)
  %first = load ptr, ptr %head
  call void @link(ptr %block, ptr %first)
  call void @link(ptr %head, ptr %block)
  call void @account_and_unlock(ptr %context, i64 %size)
  %data = getelementptr %Block, ptr %block, i64 1
  ret ptr %data
none:
  ret ptr null
}

define void @runtime_free(ptr %context, ptr %data) {
  %block = getelementptr %Block, ptr %data, i64 -1
  %back = getelementptr %Block, ptr %block, i64 0, i32 1
  %size_slot = getelementptr %Block, ptr %block, i64 0, i32 2
  %size = load i64, ptr %size_slot
  %change = sub i64 0, %size
  call void @lock(ptr %context)
  %next = load ptr, ptr %block
  %slot = load ptr, ptr %back
  call void @link(ptr %slot, ptr %next)
  call void @account_and_unlock(ptr %context, i64 %change)
  call void @free(ptr %block)
  ret void
}

; The pool

define internal ptr @share(ptr %pool, i64 %thread) {
  %share = getelementptr %Pool, ptr %pool, i64 0, i32 11, i64 %thread
  ret ptr %share
}

; Runs the tasks of one thread's share, which suit its cache, then what is left of the others'.
define internal void @work(ptr %pool, i64 %thread) {
entry:
  %threads = load i64, ptr %pool
  %task_slot = getelementptr %Pool, ptr %pool, i64 0, i32 6
  %context_slot = getelementptr %Pool, ptr %pool, i64 0, i32 7
  %record_slot = getelementptr %Pool, ptr %pool, i64 0, i32 8
  %count_slot = getelementptr %Pool, ptr %pool, i64 0, i32 9
  %task = load ptr, ptr %task_slot
  %context = load ptr, ptr %context_slot
  %record = load ptr, ptr %record_slot
  %count = load i64, ptr %count_slot
  br label %choose
choose:
  %owner = phi i64 [%thread, %entry], [%next_owner, %exhausted]
  %share = call ptr @share(ptr %pool, i64 %owner)
  %neighbour = add i64 %owner, 1
  %scaled = mul i64 %neighbour, %count
  %end = udiv i64 %scaled, %threads
  br label %claim
claim:
  %index = atomicrmw add ptr %share, i64 1 monotonic
  %exists = icmp slt i64 %index, %end
  br i1 %exists, label %run, label %exhausted
run:
  call void %task(ptr %context, ptr %record, i64 %index)
  br label %claim
exhausted:
  %next_owner = urem i64 %neighbour, %threads
  %went_round = icmp eq i64 %next_owner, %thread
  br i1 %went_round, label %done, label %choose
done:
  ret void
}

; A worker watches the gate for a while after each job, then sleeps on the pipe.
define void @runtime_serve(ptr %pool, i64 %thread) {
entry:
  %byte = alloca i8
  %pipe_slot = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %sleepers = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %gate = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %pipe = load i32, ptr %pipe_slot
  br label %watch
watch:
  %seen = phi i64 [0, %entry], [%seen, %wait], [%seen, %sleep], [%job, %leave]
  %spins = phi i64 [0, %entry], [%more_spins, %wait], [0, %sleep], [0, %leave]
  %state = load atomic i64, ptr %gate monotonic, align 8
  %job = lshr i64 %state, 32
  %is_new = icmp ne i64 %job, %seen
  br i1 %is_new, label %enter, label %wait
wait:
  call void @pause()
  %more_spins = add i64 %spins, 1
  %is_patient = icmp ult i64 %spins, 8000
  br i1 %is_patient, label %watch, label %sleep
sleep:
  atomicrmw add ptr %sleepers, i64 1 seq_cst
  call i64 @read(i32 %pipe, ptr %byte, i64 1)
  br label %watch
enter:
  %entered = atomicrmw add ptr %gate, i64 2 acquire
  %is_open = trunc i64 %entered to i1
  br i1 %is_open, label %help, label %leave
help:
  call void @work(ptr %pool, i64 %thread)
  br label %leave
leave:
  atomicrmw sub ptr %gate, i64 2 release
  br label %watch
}

; The caller works too, and waits only for workers that have begun. If another caller has the
; pool, it works alone.
define void @runtime_run_tasks(ptr %context, ptr %task, ptr %record, i64 %count) {
entry:
  %pool_slot = getelementptr %Context, ptr %context, i64 0, i32 1
  %pool = load ptr, ptr %pool_slot
  %threads = load i64, ptr %pool
  %pipe_slot = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %sleepers = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %taken = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %gate = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %has_many = icmp sgt i64 %count, 1
  br i1 %has_many, label %take, label %alone
take:
  %was_taken = atomicrmw xchg ptr %taken, i64 1 acquire
  %is_ours = icmp eq i64 %was_taken, 0
  br i1 %is_ours, label %deal, label %alone
deal:
  %thread = phi i64 [0, %take], [%next_thread, %deal]
  %share = call ptr @share(ptr %pool, i64 %thread)
  %scaled = mul i64 %thread, %count
  %start = udiv i64 %scaled, %threads
  store i64 %start, ptr %share
  %next_thread = add i64 %thread, 1
  %is_dealt = icmp eq i64 %next_thread, %threads
  br i1 %is_dealt, label %open, label %deal
open:
  %task_slot = getelementptr %Pool, ptr %pool, i64 0, i32 6
  %context_slot = getelementptr %Pool, ptr %pool, i64 0, i32 7
  %record_slot = getelementptr %Pool, ptr %pool, i64 0, i32 8
  %count_slot = getelementptr %Pool, ptr %pool, i64 0, i32 9
  store ptr %task, ptr %task_slot
  store ptr %context, ptr %context_slot
  store ptr %record, ptr %record_slot
  store i64 %count, ptr %count_slot
  atomicrmw add ptr %gate, i64 4294967297 seq_cst ; the next job, and open
  %asleep = atomicrmw xchg ptr %sleepers, i64 0 seq_cst
  %are_awake = icmp eq i64 %asleep, 0
  br i1 %are_awake, label %join, label %wake
wake:
  %pipe = load i32, ptr %pipe_slot
  call i64 @write(i32 %pipe, ptr %pool, i64 %asleep) ; any bytes will do
  br label %join
join:
  call void @work(ptr %pool, i64 0)
  atomicrmw sub ptr %gate, i64 1 seq_cst
  br label %drain
drain:
  %spins = phi i64 [0, %join], [%more_spins, %wait], [0, %yield]
  %state = load atomic i64, ptr %gate acquire, align 8
  %inside = trunc i64 %state to i32
  %is_empty = icmp eq i32 %inside, 0
  br i1 %is_empty, label %release, label %wait
wait:
  call void @pause()
  %more_spins = add i64 %spins, 1
  %is_patient = icmp ult i64 %spins, 1000
  br i1 %is_patient, label %drain, label %yield
yield:
  call i32 @sched_yield()
  br label %drain
release:
  store atomic i64 0, ptr %taken release, align 8
  ret void
alone:
  %index = phi i64 [0, %entry], [0, %take], [%next_index, %run]
  %exists = icmp slt i64 %index, %count
  br i1 %exists, label %run, label %done
run:
  call void %task(ptr %context, ptr %record, i64 %index)
  %next_index = add i64 %index, 1
  br label %alone
done:
  ret void
}
