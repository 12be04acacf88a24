;; Accesses that rely on the guard pages, and constants that the translator treats specially.
(module
  (memory $small 1)
  (memory $large i64 1)

  (func (export "farthest") (param i32) (result v128)
    (v128.load $small offset=0xffffffff (local.get 0)))
  (func (export "constant") (result i32) (i32.load8_u $small offset=1 (i32.const -1)))
  (func (export "wraps") (param i64) (result i32)
    (i32.load8_u $large offset=0xffffffffffffffff (local.get 0)))
  (func (export "large") (param i64) (result i32) (i32.load8_u $large offset=1 (local.get 0)))
  (func (export "peek") (param i32) (result i32) (i32.load $small (local.get 0)))

  ;; Every store before the one that traps must be seen, even if the loop is vectorised.
  (func (export "overrun") (param $at i32)
    (loop
      (i32.store $small (local.get $at) (i32.const 7))
      (local.set $at (i32.add (local.get $at) (i32.const 4)))
      (br_if 0 (i32.lt_u (local.get $at) (i32.const 70000)))))

  (func (export "narrow") (result i32 v128)
    (i64.store8 $small (i32.const 0) (i64.const 0x1234567890))
    (i32.atomic.rmw8.cmpxchg_u $small (i32.const 0) (i32.const 0x190) (i32.const -1))
    (i8x16.replace_lane 1 (i16x8.splat (i32.const 0x10002)) (i32.const 0x1ff)))

  (func (export "divide") (param i32) (result i32) (i32.div_s (local.get 0) (i32.const -1)))
  (func (export "least") (param i32) (result i32) (i32.div_s (i32.const 0x80000000) (local.get 0)))
  (func (export "zero") (param i64) (drop (i64.rem_u (local.get 0) (i64.const 0)))))

(assert_trap (invoke "farthest" (i32.const -1)) "out of bounds memory access")
(assert_trap (invoke "constant") "out of bounds memory access")
(assert_trap (invoke "wraps" (i64.const 1)) "out of bounds memory access")
(assert_trap (invoke "large" (i64.const -1)) "out of bounds memory access")
(assert_trap (invoke "large" (i64.const 0x3ffffffff)) "out of bounds memory access")
(assert_return (invoke "large" (i64.const 65534)) (i32.const 0))
(assert_trap (invoke "overrun" (i32.const 60004)) "out of bounds memory access")
(assert_return (invoke "peek" (i32.const 65532)) (i32.const 7))
(assert_return (invoke "narrow") (i32.const 0x90) (v128.const i16x8 0xff02 2 2 2 2 2 2 2))
(assert_return (invoke "peek" (i32.const 0)) (i32.const 0xff))
(assert_return (invoke "divide" (i32.const 5)) (i32.const -5))
(assert_trap (invoke "divide" (i32.const 0x80000000)) "integer overflow")
(assert_return (invoke "least" (i32.const 2)) (i32.const 0xc0000000))
(assert_trap (invoke "least" (i32.const -1)) "integer overflow")
(assert_trap (invoke "zero" (i64.const 1)) "integer divide by zero")
