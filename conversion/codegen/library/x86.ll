; Asks an x86 processor what it has. No function here may use any of it.

@verdict = internal global i8 0 ; 0 until it is known, since `cpuid` is slow in a virtual machine

define internal i32 @cpuid(i32 %leaf, i32 %subleaf, i32 %register) {
  %words = alloca {i32, i32, i32, i32}
  %all = call {i32, i32, i32, i32} asm sideeffect "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"(i32 %leaf, i32 %subleaf)
  store {i32, i32, i32, i32} %all, ptr %words
  %slot = getelementptr i32, ptr %words, i32 %register
  %word = load i32, ptr %slot
  ret i32 %word
}

define internal i1 @has_bits(i32 %leaf, i32 %subleaf, i32 %register, i32 %bits) {
  %first_leaf = and i32 %leaf, -2147483648
  %last_leaf = call i32 @cpuid(i32 %first_leaf, i32 0, i32 0)
  %exists = icmp ule i32 %leaf, %last_leaf
  %word = call i32 @cpuid(i32 %leaf, i32 %subleaf, i32 %register)
  %found = and i32 %word, %bits
  %has_all = icmp eq i32 %found, %bits
  %answer = and i1 %exists, %has_all
  ret i1 %answer
}

; Whether the system saves these kinds of vector register when it switches threads.
define internal i1 @saves_registers(i32 %kinds) {
entry:
  %can_tell = call i1 @has_bits(i32 1, i32 0, i32 2, i32 134217728) ; OSXSAVE
  br i1 %can_tell, label %ask, label %no
ask:
  %state = call {i32, i32} asm sideeffect "xgetbv", "={ax},={dx},{cx}"(i32 0)
  %saved = extractvalue {i32, i32} %state, 0
  %found = and i32 %saved, %kinds
  %answer = icmp eq i32 %found, %kinds
  ret i1 %answer
no:
  ret i1 false
}

define internal i1 @runs_here() {
entry:
  %known = load atomic i8, ptr @verdict monotonic, align 1
  %is_unknown = icmp eq i8 %known, 0
  br i1 %is_unknown, label %ask, label %done
ask:
  %has_all = call i1 @has_features()
  %found = select i1 %has_all, i8 1, i8 2
  store atomic i8 %found, ptr @verdict monotonic, align 1
  br label %done
done:
  %verdict = phi i8 [%known, %entry], [%found, %ask]
  %answer = icmp eq i8 %verdict, 1
  ret i1 %answer
}
