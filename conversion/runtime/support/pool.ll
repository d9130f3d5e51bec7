; The thread pool. One run at a time has it: the `taker` is then that run's process.
; The `gate` holds in bit 0 whether a job is open, from bit 1 the workers inside, from bit 32 the job.

@pool = internal global [sizeof(pool) x i8] zeroinitializer, align 128
@shares = internal global [MOST_THREADS x [128 x i8]] zeroinitializer, align 128 ; a cache line each
@mutex = internal global [64 x i8] zeroinitializer, align 16
@wakening = internal global [64 x i8] zeroinitializer, align 16

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()

define internal ptr @share_of(i64 %thread) {
  %share = getelementptr [128 x i8], ptr @shares, i64 %thread
  ret ptr %share
}

; Runs one task, unless the run has failed.
define internal void @run_task(ptr %context, ptr %scratch, ptr %task, ptr %record, i64 %index) {
entry:
  %failure = load atomic ptr, ptr %context monotonic, align 8
  %is_well = icmp eq ptr %failure, null
  br i1 %is_well, label %run, label %done
run:
  call void %task(ptr %context, ptr %scratch, ptr %record, i64 %index)
  call void @runtime.poll(ptr %context)
  br label %done
done:
  ret void
}

; Runs the tasks of one thread's share, which suit its cache, then what is left of the others'.
define internal void @work(i64 %thread, ptr %scratch) {
entry:
  %threads = load i64, ptr @pool->threads
  %task = load ptr, ptr @pool->task
  %context = load ptr, ptr @pool->context
  %record = load ptr, ptr @pool->record
  %count = load i64, ptr @pool->count
  br label %choose
choose:
  %owner = phi i64 [%thread, %entry], [%next_owner, %exhausted]
  %share = call ptr @share_of(i64 %owner)
  %neighbour = add i64 %owner, 1
  %scaled = mul i64 %neighbour, %count
  %end = udiv i64 %scaled, %threads
  br label %claim
claim:
  %index = atomicrmw add ptr %share->next_task, i64 1 monotonic
  %exists = icmp slt i64 %index, %end
  br i1 %exists, label %run, label %exhausted
run:
  call void @run_task(ptr %context, ptr %scratch, ptr %task, ptr %record, i64 %index)
  br label %claim
exhausted:
  %next_owner = urem i64 %neighbour, %threads
  %went_round = icmp eq i64 %next_owner, %thread
  br i1 %went_round, label %done, label %choose
done:
  ret void
}

; A job may be for fewer threads than the pool has.
define internal void @help(i64 %thread) {
entry:
  %threads = load i64, ptr @pool->threads
  %is_wanted = icmp ult i64 %thread, %threads
  br i1 %is_wanted, label %join, label %done
join:
  %context = load ptr, ptr @pool->context
  %program = load ptr, ptr %context->program
  %each = load i64, ptr %program->scratch_bytes
  %first = load ptr, ptr %context->scratch
  %start = mul i64 %thread, %each
  %scratch = getelementptr i8, ptr %first, i64 %start
  call void @work(i64 %thread, ptr %scratch)
  br label %done
done:
  ret void
}

define internal void @sleep_during(i64 %seen) {
entry:
  call i32 @pthread_mutex_lock(ptr @mutex)
  atomicrmw add ptr @pool->sleepers, i64 1 seq_cst
  %state = load atomic i64, ptr @pool->gate seq_cst, align 8
  %job = lshr i64 %state, 32
  %is_old = icmp eq i64 %job, %seen
  br i1 %is_old, label %wait, label %done
wait:
  call i32 @pthread_cond_wait(ptr @wakening, ptr @mutex)
  br label %done
done:
  call i32 @pthread_mutex_unlock(ptr @mutex)
  ret void
}

; %is_open is 1 if there is work in the job.
define internal void @start_job(i64 %is_open) {
entry:
  %step = add i64 4294967296, %is_open
  atomicrmw add ptr @pool->gate, i64 %step seq_cst
  %asleep = atomicrmw xchg ptr @pool->sleepers, i64 0 seq_cst
  %are_awake = icmp eq i64 %asleep, 0
  br i1 %are_awake, label %done, label %wake
wake:
  call i32 @pthread_mutex_lock(ptr @mutex) ; one that has counted itself is waiting by now
  call i32 @pthread_mutex_unlock(ptr @mutex)
  call i32 @pthread_cond_broadcast(ptr @wakening)
  br label %done
done:
  ret void
}

; A worker watches the gate for a while after each job, then sleeps.
define internal ptr @serve(ptr %number) {
entry:
  %thread = ptrtoint ptr %number to i64
  br label %watch
watch:
  %seen = phi i64 [0, %entry], [%seen, %wait], [%seen, %sleep], [%job, %leave]
  %spins = phi i64 [0, %entry], [%more_spins, %wait], [0, %sleep], [0, %leave]
  %state = load atomic i64, ptr @pool->gate monotonic, align 8
  %job = lshr i64 %state, 32
  %is_new = icmp ne i64 %job, %seen
  br i1 %is_new, label %enter, label %wait
wait:
  call void @spin()
  %more_spins = add i64 %spins, 1
  %is_patient = icmp ult i64 %spins, 8000
  br i1 %is_patient, label %watch, label %sleep
sleep:
  call void @sleep_during(i64 %seen)
  br label %watch
enter:
  %entered = atomicrmw add ptr @pool->gate, i64 2 acquire
  %is_open = trunc i64 %entered to i1
  br i1 %is_open, label %help, label %leave
help:
  call void @help(i64 %thread)
  br label %leave
leave:
  atomicrmw sub ptr @pool->gate, i64 2 release
  %is_ending = load atomic i64, ptr @pool->is_ending monotonic, align 8
  %stays = icmp eq i64 %is_ending, 0
  br i1 %stays, label %watch, label %done
done:
  ret ptr null
}

; Says whether it got the pool. After a fork, the parent's workers and its taker count for nothing.
define internal i1 @take_pool(i64 %process) {
entry:
  %taker = atomicrmw xchg ptr @pool->taker, i64 %process acquire
  %is_busy = icmp eq i64 %taker, %process
  br i1 %is_busy, label %busy, label %inspect
busy:
  ret i1 false
inspect:
  %owner = load i64, ptr @pool->process
  %is_ours = icmp eq i64 %owner, %process
  br i1 %is_ours, label %taken, label %reset
reset:
  store i64 %process, ptr @pool->process
  store i64 0, ptr @pool->workers
  store i64 0, ptr @pool->gate
  store i64 0, ptr @pool->is_ending
  call i32 @pthread_mutex_init(ptr @mutex, ptr null)
  call i32 @pthread_cond_init(ptr @wakening, ptr null)
  br label %taken
taken:
  ret i1 true
}

define internal i64 @this_process() {
  %id = call i32 @getpid()
  %process = zext i32 %id to i64
  ret i64 %process
}

; Starts workers until there are %wanted threads, or the system gives no more. Says how many.
define internal i64 @hire(i64 %wanted) {
entry:
  br label %count
count:
  %workers = load i64, ptr @pool->workers
  %threads = add i64 %workers, 1
  %are_few = icmp slt i64 %threads, %wanted
  br i1 %are_few, label %start, label %done
start:
  %share = call ptr @share_of(i64 %threads)
  %number = inttoptr i64 %threads to ptr
  %error = call i32 @pthread_create(ptr %share->handle, ptr null, ptr @serve, ptr %number)
  %started = icmp eq i32 %error, 0
  br i1 %started, label %note, label %done
note:
  store i64 %threads, ptr @pool->workers
  br label %count
done:
  %available = call i64 @llvm.smin.i64(i64 %threads, i64 %wanted)
  ret i64 %available
}

; Ends the workers, unless a run is using them. A later run starts others.
define void @runtime.end_workers() {
entry:
  %process = call i64 @this_process()
  %is_ours = call i1 @take_pool(i64 %process)
  br i1 %is_ours, label %tell, label %done
tell:
  store atomic i64 1, ptr @pool->is_ending seq_cst, align 8
  call void @start_job(i64 0)
  br label %count
count:
  %workers = load i64, ptr @pool->workers
  %are_gone = icmp eq i64 %workers, 0
  br i1 %are_gone, label %release, label %join
join:
  %share = call ptr @share_of(i64 %workers)
  %handle = load i64, ptr %share->handle
  call i32 @pthread_join(i64 %handle, ptr null)
  %fewer = sub i64 %workers, 1
  store i64 %fewer, ptr @pool->workers
  br label %count
release:
  store i64 0, ptr @pool->is_ending
  store atomic i64 0, ptr @pool->taker release, align 8
  br label %done
done:
  ret void
}

; The caller works too, and waits only for workers that have begun. If another run has the pool,
; it works alone.
define void @runtime.run_tasks(ptr %context, ptr %scratch, ptr %task, ptr %record, i64 %count) {
entry:
  %wanted = load i64, ptr %context->threads
  %useful = call i64 @llvm.smin.i64(i64 %wanted, i64 %count)
  %has_many = icmp sgt i64 %useful, 1
  br i1 %has_many, label %recall, label %alone
recall:
  %known = load i64, ptr %context->process
  %is_unknown = icmp eq i64 %known, 0
  br i1 %is_unknown, label %ask, label %take
ask:
  %asked = call i64 @this_process()
  store i64 %asked, ptr %context->process
  br label %take
take:
  %process = phi i64 [%known, %recall], [%asked, %ask]
  %is_ours = call i1 @take_pool(i64 %process)
  br i1 %is_ours, label %staff, label %alone
staff:
  %threads = call i64 @hire(i64 %wanted)
  store i64 %threads, ptr %context->threads
  br label %deal
deal:
  %thread = phi i64 [0, %staff], [%next_thread, %deal]
  %share = call ptr @share_of(i64 %thread)
  %scaled = mul i64 %thread, %count
  %start = udiv i64 %scaled, %threads
  store i64 %start, ptr %share->next_task
  %next_thread = add i64 %thread, 1
  %is_dealt = icmp eq i64 %next_thread, %threads
  br i1 %is_dealt, label %open, label %deal
open:
  store ptr %task, ptr @pool->task
  store ptr %context, ptr @pool->context
  store ptr %record, ptr @pool->record
  store i64 %count, ptr @pool->count
  store i64 %threads, ptr @pool->threads
  call void @start_job(i64 1)
  call void @work(i64 0, ptr %scratch)
  atomicrmw sub ptr @pool->gate, i64 1 seq_cst
  br label %drain
drain:
  %spins = phi i64 [0, %open], [%more_spins, %wait], [0, %yield]
  %state = load atomic i64, ptr @pool->gate acquire, align 8
  %inside = trunc i64 %state to i32
  %is_empty = icmp eq i32 %inside, 0
  br i1 %is_empty, label %release, label %wait
wait:
  call void @spin()
  %more_spins = add i64 %spins, 1
  %is_patient = icmp ult i64 %spins, 1000
  br i1 %is_patient, label %drain, label %yield
yield:
  call i32 @sched_yield()
  call void @runtime.poll(ptr %context)
  br label %drain
release:
  store atomic i64 0, ptr @pool->taker release, align 8
  ret void
alone:
  %index = phi i64 [0, %entry], [0, %take], [%next_index, %run]
  %exists = icmp slt i64 %index, %count
  br i1 %exists, label %run, label %done
run:
  call void @run_task(ptr %context, ptr %scratch, ptr %task, ptr %record, i64 %index)
  %next_index = add i64 %index, 1
  br label %alone
done:
  ret void
}
