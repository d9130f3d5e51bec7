; A heap that a failed run cannot leak from: the context lists each block that is not yet freed.

declare ptr @malloc(i64)
declare void @free(ptr)

define internal void @lock(ptr %context) {
entry:
  br label %try
try:
  %was = atomicrmw xchg ptr %context->lock, i64 1 acquire
  %was_free = icmp eq i64 %was, 0
  br i1 %was_free, label %done, label %try
done:
  ret void
}

define internal void @account_and_unlock(ptr %context, i64 %change) {
  %old_live = load i64, ptr %context->live_bytes
  %old_peak = load i64, ptr %context->peak_bytes
  %live = add i64 %old_live, %change
  %peak = call i64 @llvm.umax.i64(i64 %live, i64 %old_peak)
  store i64 %live, ptr %context->live_bytes
  store i64 %peak, ptr %context->peak_bytes
  store atomic i64 0, ptr %context->lock release, align 8
  ret void
}

; Makes %slot point to %block, which may be null, and tells the block so.
define internal void @point(ptr %slot, ptr %block) {
entry:
  store ptr %block, ptr %slot
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %done, label %tell
tell:
  store ptr %slot, ptr %block->referrer
  br label %done
done:
  ret void
}

define ptr @runtime.allocate(ptr %context, i64 %size) {
entry:
  %is_absurd = icmp ugt i64 %size, 4611686018427387904
  br i1 %is_absurd, label %none, label %allocate
allocate:
  %total = add i64 %size, sizeof(block)
  %block = call ptr @malloc(i64 %total)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %none, label %list
list:
  store i64 %size, ptr %block->size
  call void @lock(ptr %context)
  %first = load ptr, ptr %context->blocks
  call void @point(ptr %block->next, ptr %first)
  call void @point(ptr %context->blocks, ptr %block)
  call void @account_and_unlock(ptr %context, i64 %size)
  %data = getelementptr i8, ptr %block, i64 sizeof(block)
  ret ptr %data
none:
  ret ptr null
}

; Takes a block off the list, so that it outlives the run.
define void @runtime.disown(ptr %context, ptr %data) {
  %block = getelementptr i8, ptr %data, i64 -sizeof(block)
  %size = load i64, ptr %block->size
  %change = sub i64 0, %size
  call void @lock(ptr %context)
  %next = load ptr, ptr %block->next
  %slot = load ptr, ptr %block->referrer
  call void @point(ptr %slot, ptr %next)
  call void @account_and_unlock(ptr %context, i64 %change)
  ret void
}

define void @runtime.free_disowned(ptr %data) {
entry:
  %is_null = icmp eq ptr %data, null
  br i1 %is_null, label %done, label %release
release:
  %block = getelementptr i8, ptr %data, i64 -sizeof(block)
  call void @free(ptr %block)
  br label %done
done:
  ret void
}

define void @runtime.free(ptr %context, ptr %data) {
  call void @runtime.disown(ptr %context, ptr %data)
  call void @runtime.free_disowned(ptr %data)
  ret void
}

define internal void @free_all(ptr %context) {
entry:
  %first = load ptr, ptr %context->blocks
  br label %test
test:
  %block = phi ptr [%first, %entry], [%next, %release]
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %done, label %release
release:
  %next = load ptr, ptr %block->next
  call void @free(ptr %block)
  br label %test
done:
  ret void
}
