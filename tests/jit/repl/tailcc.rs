//! `tailcc` functions in a session.

use super::transcript;

#[test]
fn a_call_takes_the_convention_of_its_function() {
    transcript(
        "> tailcc function w $last(w %a, w %b, w %c, w %d, w %e, w %f, w %g, w %h, w %i) {
        . @start
        . ret %i
        . }
        > function w $user() {
        . @start
        . tailcc call $last(w 1, w 2, w 3, w 4, w 5, w 6, w 7, w 8, w 9)
        . ret 3
        . }
        > last(1, 2, 3, 4, 5, 6, 7, 8, 9)
        9
        > tailcc call $last(w 1, w 2, w 3, w 4, w 5, w 6, w 7, w 8, w 10)
        10
        > user()
        3",
    );
}
