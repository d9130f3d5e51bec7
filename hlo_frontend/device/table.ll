; What the functions of the table share. A name after a dollar sign is filled in by table.py.

declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare ptr @PyLong_AsVoidPtr(ptr)
declare void @Py_DecRef(ptr)
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_Restore(ptr, ptr, ptr)
declare void @PyErr_Clear()
declare i32 @Py_AddPendingCall(ptr, ptr)

%Notice = type {ptr, i64}          ; the next one, and a handle with what was done to it
%Exception = type {ptr, ptr, ptr}  ; its type, value and traceback

@notices = internal global ptr null
@pointer_and_flag = private constant [3 x i8] c"Ki\00"

define internal ptr @handle_in(ptr %args) {
  %place = getelementptr i8, ptr %args, i64 $handle
  %handle = load ptr, ptr %place
  ret ptr %handle
}

define internal void @lend(ptr %record) {
  %loans = getelementptr i8, ptr %record, i64 $loans
  atomicrmw add ptr %loans, i64 1 seq_cst
  ret void
}

define internal void @mark_deleted(ptr %record) {
  %flag = getelementptr i8, ptr %record, i64 $is_deleted
  store atomic i8 1, ptr %flag seq_cst, align 1
  ret void
}

; Any thread may post, with or without the GIL. It does not read the record: jaxlib ends a loan to
; DLPack with a stale handle if the array was deleted first.
define internal void @post(ptr %handle, i64 %what) {
start:
  %notice = call ptr @malloc(i64 16)
  %no_memory = icmp eq ptr %notice, null
  br i1 %no_memory, label %done, label %fill
fill:
  %address = ptrtoint ptr %handle to i64
  %posted = or i64 %address, %what
  %place = getelementptr %Notice, ptr %notice, i32 0, i32 1
  store i64 %posted, ptr %place
  br label %push
push:
  %first = load atomic ptr, ptr @notices seq_cst, align 8
  store ptr %first, ptr %notice
  %swap = cmpxchg ptr @notices, ptr %first, ptr %notice seq_cst seq_cst
  %pushed = extractvalue {ptr, i1} %swap, 1
  br i1 %pushed, label %done, label %push
done:
  ret void
}

; Gives 0 if there is none. The caller holds the GIL, so no other thread takes one meanwhile.
define i64 @take_notice() {
start:
  br label %look
look:
  %first = load atomic ptr, ptr @notices seq_cst, align 8
  %is_empty = icmp eq ptr %first, null
  br i1 %is_empty, label %none, label %pop
pop:
  %next = load ptr, ptr %first
  %swap = cmpxchg ptr @notices, ptr %first, ptr %next seq_cst seq_cst
  %popped = extractvalue {ptr, i1} %swap, 1
  br i1 %popped, label %taken, label %look
taken:
  %place = getelementptr %Notice, ptr %first, i32 0, i32 1
  %posted = load i64, ptr %place
  call void @free(ptr %first)
  ret i64 %posted
none:
  ret i64 0
}

; All work is done before a call returns, so an event is ready at once.
define ptr @Event_OnReady(ptr %args) {
  %callback_place = getelementptr i8, ptr %args, i64 $callback
  %callback = load ptr, ptr %callback_place
  %argument_place = getelementptr i8, ptr %args, i64 $user_arg
  %argument = load ptr, ptr %argument_place
  call void %callback(ptr null, ptr %argument)
  ret ptr null
}

; Calls server(args, False). An exception such as KeyboardInterrupt cannot pass through jaxlib. So
; it is set aside, server(args, True) ends the call, and Python raises it when jaxlib has returned.
define internal ptr @enter_python(ptr %server, ptr %args) {
start:
  %type = alloca %Exception
  %value = getelementptr %Exception, ptr %type, i32 0, i32 1
  %traceback = getelementptr %Exception, ptr %type, i32 0, i32 2
  %gil = call i32 @PyGILState_Ensure()
  %first = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %server, ptr @pointer_and_flag, ptr %args, i32 0)
  %raised = icmp eq ptr %first, null
  br i1 %raised, label %again, label %answered
again:
  call void @PyErr_Fetch(ptr %type, ptr %value, ptr %traceback)
  %second = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %server, ptr @pointer_and_flag, ptr %args, i32 1)
  %kept = call ptr @malloc(i64 24)
  %raised_again = icmp eq ptr %second, null
  %no_memory = icmp eq ptr %kept, null
  %is_stuck = or i1 %raised_again, %no_memory
  br i1 %is_stuck, label %stuck, label %put_off
put_off:
  %exception = load %Exception, ptr %type
  store %Exception %exception, ptr %kept
  call i32 @Py_AddPendingCall(ptr @raise_kept, ptr %kept)
  br label %answered
answered:
  %answer = phi ptr [%first, %start], [%second, %put_off]
  %error = call ptr @PyLong_AsVoidPtr(ptr %answer)
  call void @Py_DecRef(ptr %answer)
  call void @PyGILState_Release(i32 %gil)
  ret ptr %error
stuck:
  call void @free(ptr %kept)
  call void @restore(ptr %type)
  call void @PyErr_Clear()
  call void @PyGILState_Release(i32 %gil)
  ret ptr $cannot_enter
}

define internal i32 @raise_kept(ptr %kept) {
  call void @restore(ptr %kept)
  call void @free(ptr %kept)
  ret i32 -1
}

define internal void @restore(ptr %place) {
  %exception = load %Exception, ptr %place
  %type = extractvalue %Exception %exception, 0
  %value = extractvalue %Exception %exception, 1
  %traceback = extractvalue %Exception %exception, 2
  call void @PyErr_Restore(ptr %type, ptr %value, ptr %traceback)
  ret void
}
