; Builds and counts many short-lived trees, while a larger one stays alive.

(define (tree depth)
  (if (= depth 0) nil (cons (tree (- depth 1)) (tree (- depth 1)))))

(define (count node)
  (if node (+ 1 (+ (count (car node)) (count (cdr node)))) 0))

(define (churn rounds total)
  (if (= rounds 0) total (churn (- rounds 1) (+ total (count (tree 8))))))

(define (main n)
  (let kept (tree 9)
    (+ (churn n 0) (count kept))))
