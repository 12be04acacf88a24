;; Calls between instances: tail calls, exceptions, and recursion that reaches the host.
(module $thrower
  (tag $oops (export "oops") (param i32 v128))
  (table (export "table") 1 funcref)
  (elem (i32.const 0) $throw)
  (func $throw (param i32) (result i32)
    (if (local.get 0) (then (throw $oops (local.get 0) (v128.const i32x4 1 2 3 4))))
    (i32.const -1)))
(register "thrower")

;; This module knows nothing of exceptions, and they pass through it all the same.
(module $middle
  (import "thrower" "table" (table 1 funcref))
  (func (export "pass") (param i32) (result i32)
    (i32.mul (call_indirect (param i32) (result i32) (local.get 0) (i32.const 0)) (i32.const 2))))
(register "middle")

(module
  (import "thrower" "oops" (tag $oops (param i32 v128)))
  (import "middle" "pass" (func $pass (param i32) (result i32)))
  (import "spectest" "print" (func $print))
  (tag $other (param i32 v128))
  (memory 1)

  (func (export "catch") (param i32) (result i32)
    (block $caught (result i32 v128)
      (try_table (catch $oops $caught)
        (block $wrong (result i32 v128)
          (try_table (catch $other $wrong) (return (call $pass (local.get 0))))
          (unreachable))
        (unreachable))
      (unreachable))
    (i32.add (i32x4.extract_lane 3)))

  (func $trap (drop (i32.load (i32.const 65533))))
  (func (export "trap in try") (block (try_table (catch_all 0) (call $trap))))

  (func $few (export "tail") (param i32) (result i64)
    (if (i32.eqz (local.get 0)) (then (return (i64.const 42))))
    (return_call $many (i64.const 1) (i64.const 2) (i64.const 3) (i64.const 4) (i64.const 5)
      (i64.const 6) (i64.const 7) (i64.const 8) (i64.const 9) (local.get 0)))
  (func $many (param i64 i64 i64 i64 i64 i64 i64 i64 i64 i32) (result i64)
    (return_call $few (i32.sub (local.get 9) (i32.const 1))))

  (func $plain (export "plain") (call $plain))
  (func $import (export "import") (call $print) (call $import))
  (func $helper (export "helper") (drop (memory.grow (i32.const 0))) (call $helper))
  (func $try (export "try") (block (try_table (catch_all 0) (call $try)))))

(assert_return (invoke "catch" (i32.const 0)) (i32.const -2))
(assert_return (invoke "catch" (i32.const 10)) (i32.const 14))
(assert_exception (invoke $middle "pass" (i32.const 1)))
(assert_trap (invoke "trap in try") "out of bounds memory access")
(assert_return (invoke "tail" (i32.const 3000000)) (i64.const 42))
(assert_exhaustion (invoke "plain") "call stack exhausted")
(assert_exhaustion (invoke "import") "call stack exhausted")
(assert_exhaustion (invoke "helper") "call stack exhausted")
(assert_exhaustion (invoke "try") "call stack exhausted")
(assert_unlinkable (module (import "middle" "pass" (func (param i64)))) "incompatible import type")
