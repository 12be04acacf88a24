;; Branches that carry values, and code that cannot be reached.
(module
  (func (export "choose") (param i32) (result i32 i64)
    (block $outer (result i32 i64)
      (block $inner (result i32 i64)
        (br_table $inner $outer $inner (i32.const 5) (i64.const 6) (local.get 0)))
      (i64.add (i64.const 100))))

  ;; The branch writes its values before it is known whether it is taken.
  (func (export "untaken") (param i32) (result i32)
    (block (result i32)
      (drop (br_if 0 (i32.const 1) (local.get 0)))
      (i32.const 2)))

  ;; The loop's parameters change places in each round.
  (func (export "swap") (param $n i32) (result i32 i32)
    (local $a i32) (local $b i32)
    (i32.const 1) (i32.const 2)
    (loop (param i32 i32) (result i32 i32)
      (local.set $b) (local.set $a)
      (local.get $b) (local.get $a)
      (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))

  ;; A value on the stack keeps what the local held when it was read.
  (func (export "stale") (param i32) (result i32)
    (local.get 0)
    (if (local.get 0) (then (local.set 0 (i32.const 100))))
    (i32.sub (local.get 0)))

  ;; The result of `eqz` is not computed until both arms need it.
  (func (export "negated") (param i64 i32) (result i32)
    (i64.eqz (local.get 0))
    (if (param i32) (result i32) (i32.eqz (local.get 1))
      (then (i32.add (i32.const 10)))))

  (func (export "dead") (result i32)
    (if (result i32) (i32.const 0)
      (then (unreachable) (if (then (loop)) (else (block))) (i32.add))
      (else (i32.const 3)))))

(assert_return (invoke "choose" (i32.const 0)) (i32.const 5) (i64.const 106))
(assert_return (invoke "choose" (i32.const 1)) (i32.const 5) (i64.const 6))
(assert_return (invoke "choose" (i32.const -1)) (i32.const 5) (i64.const 106))
(assert_return (invoke "untaken" (i32.const 1)) (i32.const 1))
(assert_return (invoke "untaken" (i32.const 0)) (i32.const 2))
(assert_return (invoke "swap" (i32.const 3)) (i32.const 2) (i32.const 1))
(assert_return (invoke "swap" (i32.const 4)) (i32.const 1) (i32.const 2))
(assert_return (invoke "stale" (i32.const 7)) (i32.const -93))
(assert_return (invoke "negated" (i64.const 0) (i32.const 0)) (i32.const 11))
(assert_return (invoke "negated" (i64.const 0x100000000) (i32.const 1)) (i32.const 0))
(assert_return (invoke "dead") (i32.const 3))

;; A body is validated even if nothing calls it.
(assert_invalid (module (func (result i32) (i64.const 0))) "type mismatch")
