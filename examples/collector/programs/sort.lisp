; Sorts lists of pseudo-random numbers by merging.

(define (numbers count seed)
  (if (= count 0) nil (cons seed (numbers (- count 1) (% (+ (* seed 75) 74) 65537)))))

(define (alternate list)
  (if list (cons (car list) (if (cdr list) (alternate (cdr (cdr list))) nil)) nil))

(define (merge a b)
  (if a
    (if b
      (if (< (car b) (car a))
        (cons (car b) (merge a (cdr b)))
        (cons (car a) (merge (cdr a) b)))
      a)
    b))

(define (sort list)
  (if (cdr list) (merge (sort (alternate list)) (sort (alternate (cdr list)))) list))

(define (digest list sum)
  (if list (digest (cdr list) (% (+ (* sum 31) (car list)) 1000003)) sum))

(define (repeat rounds sum)
  (if (= rounds 0) sum (repeat (- rounds 1) (digest (sort (numbers 24 rounds)) sum))))

(define (main n) (repeat n 0))
