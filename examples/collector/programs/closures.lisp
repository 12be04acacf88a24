; Works on lists through closures, and in continuation-passing style.

(define (range from to)
  (if (< from to) (cons from (range (+ from 1) to)) nil))

(define (map f list)
  (if list (cons (f (car list)) (map f (cdr list))) nil))

(define (fold f sum list)
  (if list (fold f (f sum (car list)) (cdr list)) sum))

(define (compose f g) (lambda (x) (f (g x))))

(define (adder n) (lambda (x) (+ x n)))

(define (fibonacci n k)
  (if (< n 2)
    (k n)
    (fibonacci (- n 1) (lambda (a) (fibonacci (- n 2) (lambda (b) (k (+ a b))))))))

(define (round n)
  (let steps (map (lambda (i) (compose (adder i) (adder n))) (range 0 12))
    (fold (lambda (sum step) (step sum)) (fibonacci 6 (lambda (x) x)) steps)))

(define (repeat rounds sum)
  (if (= rounds 0) sum (repeat (- rounds 1) (+ sum (round rounds)))))

(define (main n) (repeat n 0))
