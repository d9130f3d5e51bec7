; The functions of the header. PREFIX stands for the library's name.

; What one tensor of a call must be like: its failure, how many sizes to compare, those sizes (-1
; for any), whether it needs data, and whether it needs a shape.
%Expectation = type {ptr, i64, ptr, i1, i1}

define internal i1 @fits(ptr %tensor, %Expectation %expected) {
entry:
  %rank = extractvalue %Expectation %expected, 1
  %sizes = extractvalue %Expectation %expected, 2
  %needs_data = extractvalue %Expectation %expected, 3
  %needs_shape = extractvalue %Expectation %expected, 4
  %data = load ptr, ptr %tensor->data
  %shape = load ptr, ptr %tensor->shape
  %has_no_data = icmp eq ptr %data, null
  %has_no_shape = icmp eq ptr %shape, null
  %lacks_data = select i1 %needs_data, i1 %has_no_data, i1 false
  %lacks_shape = select i1 %needs_shape, i1 %has_no_shape, i1 false
  %lacks = or i1 %lacks_data, %lacks_shape
  br i1 %lacks, label %no, label %next
next:
  %axis = phi i64 [0, %entry], [%next_axis, %compare]
  %is_past = icmp eq i64 %axis, %rank
  %is_done = select i1 %is_past, i1 true, i1 %has_no_shape
  br i1 %is_done, label %yes, label %compare
compare:
  %given_slot = getelementptr i64, ptr %shape, i64 %axis
  %wanted_slot = getelementptr i64, ptr %sizes, i64 %axis
  %given = load i64, ptr %given_slot
  %wanted = load i64, ptr %wanted_slot
  %is_free = icmp slt i64 %wanted, 0
  %is_size = icmp sge i64 %given, 0
  %is_equal = icmp eq i64 %given, %wanted
  %agrees = select i1 %is_free, i1 %is_size, i1 %is_equal
  %next_axis = add i64 %axis, 1
  br i1 %agrees, label %next, label %no
yes:
  ret i1 true
no:
  ret i1 false
}

; The failure of the first tensor that does not fit, or null. A null failure ends the expectations.
define internal ptr @misfit(ptr %tensors, ptr %expectations) {
entry:
  br label %next
next:
  %position = phi i64 [0, %entry], [%following, %test]
  %row = getelementptr %Expectation, ptr %expectations, i64 %position
  %expected = load %Expectation, ptr %row
  %failure = extractvalue %Expectation %expected, 0
  %is_end = icmp eq ptr %failure, null
  br i1 %is_end, label %done, label %find
find:
  %is_missing = icmp eq ptr %tensors, null
  br i1 %is_missing, label %done, label %test
test:
  %tensor = getelementptr [sizeof(tensor) x i8], ptr %tensors, i64 %position
  %is_fit = call i1 @fits(ptr %tensor, %Expectation %expected)
  %following = add i64 %position, 1
  br i1 %is_fit, label %next, label %done
done:
  ret ptr %failure
}

define i32 @PREFIX_run(ptr %arguments, ptr %results, ptr %given) {
entry:
  %own = alloca [sizeof(call) x i8], align 8
  store [sizeof(call) x i8] zeroinitializer, ptr %own
  %has_none = icmp eq ptr %given, null
  %call = select i1 %has_none, ptr %own, ptr %given
  %is_supported = call i1 @runs_here()
  %bad_argument = call ptr @misfit(ptr %arguments, ptr @expected.arguments)
  %bad_result = call ptr @misfit(ptr %results, ptr @expected.results)
  %are_arguments_fit = icmp eq ptr %bad_argument, null
  %bad_tensor = select i1 %are_arguments_fit, ptr %bad_result, ptr %bad_argument
  %obstacle = select i1 %is_supported, ptr %bad_tensor, ptr @unsupported
  %is_clear = icmp eq ptr %obstacle, null
  br i1 %is_clear, label %run, label %refuse
run:
  %status = call i32 @runtime.run(ptr @program, ptr %arguments, ptr %results, ptr %call)
  ret i32 %status
refuse:
  %refusal = call i32 @report(ptr %call, ptr %obstacle)
  ret i32 %refusal
}

define void @PREFIX_free(ptr %data) {
  call void @runtime.free_disowned(ptr %data)
  ret void
}

define internal void @release() {
  call void @runtime.end_workers()
  call void @runtime.keep_workspace(ptr @program, ptr null)
  ret void
}

define void @PREFIX_release() {
  call void @release()
  ret void
}

; Workers must not outlive the code that they run, which `dlclose` unmaps.
@at_unloading = internal constant ptr @release, section ".fini_array"
@llvm.used = appending global [1 x ptr] [ptr @at_unloading], section "llvm.metadata"
