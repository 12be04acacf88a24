//! Generated programs that also keep references in roots, under a collector that moves every object
//! whenever it is called, and poisons the old copy.
//!
//! The heap is a few objects, each a number and a reference. `$heap` points to the current one of
//! several spaces. The oracle never moves anything, so a stale reference shows as a wrong sum, or
//! as a fault.

use std::fmt::Write;

use fastrand::Rng;
use qbers::jit;

use super::{ENTRY, Program, STATE, STATE_SIZE};

/// The collector, which takes the addresses of `$heap` and of the first space.
pub const COLLECTOR: &str = "$move_objects";
const OBJECTS: usize = 8;
const SPACES: usize = 7;
const SPACE_SIZE: usize = 16 * OBJECTS;

/// Functions that take and return references in every way. Each may be inlined.
const LIBRARY: &str = "function $collect() {
@start
	call $move_objects(l $heap, l $spaces)
	ret
}
function $note(l %number) {
@start
	%old =l loadl $checksum
	%scaled =l mul %old, 31
	%new =l add %scaled, %number
	storel %new, $checksum
	ret
}
function l $successor(l %object) {
@start
	%field =l add %object, 8
	%next =l loadl %field
	ret %next
}
function l $choose(l %ref0, l %ref1, w %which) {
@start
	root %ref0, %ref1, %ref2
	call $collect()
	jnz %which, @first, @second
@first
	jmp @join
@second
	call $collect()
@join
	%ref2 =l phi @first %ref0, @second %ref1
	call $collect()
	ret %ref2
}
function l $forward(l %a, l %b, w %which) {
@start
	%result =l call $choose(l %b, l %a, w %which)
	ret %result
}
function l $chase(l %first, l %other, w %count) {
@start
	root %ref0, %ref1
@test
	%ref0 =l phi @start %first, @body %ref1
	%ref1 =l phi @start %other, @body %next
	%left =w phi @start %count, @body %fewer
	jnz %left, @body, @done
@body
	call $collect()
	%next =l leaf call $successor(l %ref0)
	%fewer =w sub %left, 1
	jmp @test
@done
	ret %ref0
}
function l $descend(l %ref0, w %depth) {
@start
	root %ref0, %ref1
	jnz %depth, @deeper, @bottom
@deeper
	%next =l leaf call $successor(l %ref0)
	%less =w sub %depth, 1
	%ref1 =l call $descend(l %next, w %less)
	%number =l loadl %ref0
	call $note(l %number)
	ret %ref1
@bottom
	call $collect()
	ret %ref0
}
tailcc function l $spread(w %count, l %ref0, l %ref1) {
@start
	root %ref0, %ref1
	call $collect()
	jnz %count, @again, @done
@again
	%next =l leaf call $successor(l %ref0)
	tail call $gather(w %count, l %ref0, l %ref1, l %next, l %ref1, l %ref0, l %next, l %ref0, l %ref1, l %ref1, l %next)
@done
	ret %ref1
}
tailcc function l $gather(w %count, l %ref0, l %ref1, l %ref2, l %ref3, l %ref4, l %ref5, l %ref6, l %ref7, l %ref8, l %ref9) {
@start
	root %ref0, %ref1, %ref2, %ref3, %ref4, %ref5, %ref6, %ref7, %ref8, %ref9
	call $collect()
	%a =l loadl %ref0
	%b =l loadl %ref5
	%c =l loadl %ref7
	%ab =l add %a, %b
	%abc =l xor %ab, %c
	call $note(l %abc)
	%fewer =w sub %count, 1
	tail call $spread(w %fewer, l %ref8, l %ref9)
}
";

/// Adds roots, collections and work on the heap to each function of a program.
pub fn with_roots(program: Program, rng: &mut Rng) -> Program {
    let collects_on_entry = rng.bool();
    let mut il = String::new();
    let mut function = None;
    let mut lines = program.il.lines().peekable();
    while let Some(line) = lines.next() {
        if line.ends_with('{') && line.contains("function") {
            writeln!(il, "{}", line.replace(ENTRY, "$x_collected_run")).unwrap();
            writeln!(il, "{}", lines.next().unwrap()).unwrap();
            function = Some(Weaver::new(rng.fork(), &mut il, collects_on_entry));
            continue;
        }
        if let Some(weaver) = &mut function
            && line.starts_with('\t')
            && !line.contains(" phi ")
        {
            weaver.visit(&mut il, lines.peek() == Some(&"}"));
        }
        writeln!(il, "{line}").unwrap();
    }
    Program {
        il: il + LIBRARY + &entry(),
        ..program
    }
}

/// Returns the heap, and an entry that fills it in and adds the checksum to the state.
fn entry() -> String {
    let zeros = " 0".repeat(SPACES * SPACE_SIZE / 8);
    let mut il = format!(
        "data $spaces = {{ l{zeros} }}\ndata $heap = {{ l $spaces }}\ndata $checksum = {{ l 0 }}
export function l {ENTRY}() {{\n@start\n"
    );
    for object in 0..OBJECTS {
        let next = 16 * ((5 * object + 3) % OBJECTS);
        let at = 16 * object;
        let lines = format!(
            "%number =l add $spaces, {at};storel {object}, %number;%field =l add %number, 8;\
            %next =l add $spaces, {next};storel %next, %field"
        );
        add_lines(&mut il, &lines);
    }
    let cell = STATE_SIZE - 8;
    let lines = format!(
        "%state =l call $x_collected_run();%sum =l loadl $checksum;%cell =l add {STATE}, {cell};\
        storel %sum, %cell;ret %state"
    );
    add_lines(&mut il, &lines);
    il + "}\n"
}

fn add_lines(il: &mut String, lines: &str) {
    for line in lines.split(';') {
        writeln!(il, "\t{line}").unwrap();
    }
}

/// Adds statements to one function.
struct Weaver {
    rng: Rng,
    roots: usize,
    /// One in this many of the function's lines gets statements in front of it.
    rarity: u32,
    /// The `root` line, until it has been written. It may be anywhere.
    declaration: Option<String>,
    temporaries: usize,
}

impl Weaver {
    fn new(mut rng: Rng, il: &mut String, collects: bool) -> Weaver {
        let roots = [0, 1, 2, 3, 5, 18][rng.usize(..6)];
        let names = String::from_iter((0..roots).map(|it| format!(", %ref{it}")));
        let mut weaver = Weaver {
            rarity: [6, 20, 60][rng.usize(..3)],
            rng,
            roots,
            declaration: (roots > 0).then(|| format!("root %refnull{names}")),
            temporaries: 0,
        };
        if weaver.rng.bool() {
            weaver.declare(il);
        }
        for root in 0..roots {
            let at = 16 * weaver.rng.usize(..OBJECTS);
            add_lines(
                il,
                &format!("%space =l loadl $heap;%ref{root} =l add %space, {at}"),
            );
        }
        if collects {
            add_lines(il, "call $move_objects(l $heap, l $spaces)");
        }
        weaver
    }

    fn declare(&mut self, il: &mut String) {
        if let Some(line) = self.declaration.take() {
            add_lines(il, &line);
        }
    }

    /// May add statements in front of the function's next line.
    fn visit(&mut self, il: &mut String, is_last: bool) {
        if is_last || self.rng.u8(..30) == 0 {
            self.declare(il);
        }
        if self.roots > 0 && (is_last || self.rng.u32(..self.rarity) == 0) {
            for _ in 0..self.rng.u32(1..5) {
                add_lines(il, &self.statement());
            }
        }
    }

    fn statement(&mut self) -> String {
        let [a, b, c] = [(); 3].map(|()| format!("%ref{}", self.rng.usize(..self.roots)));
        let [t, u, v] = [0, 1, 2].map(|it| format!("%heaped{}", self.temporaries + it));
        self.temporaries += 3;
        let count = self.rng.u32(..4);
        let at = 16 * self.rng.usize(..OBJECTS);
        let collect = ["call $collect()", "call $move_objects(l $heap, l $spaces)"];
        let collect = collect[self.rng.usize(..2)];
        let note = |it: &str| format!("%suml =l add %suml, {it}");
        match self.rng.u8(..20) {
            0..=2 => collect.into(),
            3..=5 => format!("{t} =l loadl {a};{}", note(&t)),
            6 => format!("{t} =l loadl $heap;{a} =l add {t}, {at}"),
            7 => format!("{a} =l copy {b}"),
            8 => format!("{t} =l copy {a};{a} =l copy {b};{b} =l copy {t}"),
            9 => format!("{t} =l add {b}, 8;{a} =l loadl {t}"),
            10 => format!("{t} =l add {a}, 8;storel {b}, {t}"),
            11 => format!("{t} =l loadl {a};{u} =l add {t}, {at};storel {u}, {b}"),
            // The same address is computed, and the same reference loaded, on both sides of a call.
            12 => format!(
                "{t} =l add {a}, 8;{b} =l loadl {t};{collect};{u} =l add {a}, 8;{c} =l loadl {u}"
            ),
            // The old value of a root outlives the call.
            13 => format!(
                "{t} =l copy {a};{u} =l loadl $heap;{collect};{v} =l sub {t}, {u};{}",
                note(&v)
            ),
            14 => format!("%refnull =l copy {}", if count == 0 { "0" } else { &a }),
            15 => format!("{t} =w cnel %refnull, 0;{a} =l select {t}, %refnull, {b}"),
            16 => {
                let callee = ["choose", "forward", "chase"][self.rng.usize(..3)];
                format!("{a} =l call ${callee}(l {b}, l {c}, w {count})")
            }
            17 => format!("{a} =l call $descend(l {b}, w {count})"),
            18 => format!("{a} =l leaf call $successor(l {b})"),
            _ if count == 0 => format!("{a} =l tailcc call $spread(w 1, l {b}, l {c})"),
            _ => {
                let others = format!(", l {b}, l {c}").repeat(5);
                format!("{a} =l tailcc call $gather(w {count}{others})")
            }
        }
    }
}

/// Returns whether each function that uses references still declares them, as one that the shrinker
/// has edited may not.
pub fn declares_roots(il: &str) -> bool {
    let is_declared = |function: &str| !function.contains("%ref") || function.contains("\troot ");
    il.split("\n}").all(is_declared)
}

/// The collector for the JIT. It panics at a root that is not in the current space.
pub fn move_objects(heap: *mut usize, spaces: usize) {
    // SAFETY: these are the program's own, and the walker gives the addresses of its roots.
    unsafe {
        let from = *heap;
        let to = spaces + (from - spaces + SPACE_SIZE) % (SPACES * SPACE_SIZE);
        let update = |reference: *mut usize| {
            if *reference != 0 {
                assert!(
                    (from..from + SPACE_SIZE).contains(&*reference),
                    "a stale root"
                );
                *reference = *reference - from + to;
            }
        };
        (to as *mut u8).copy_from(from as *const u8, SPACE_SIZE);
        (from as *mut u8).write_bytes(0xdd, SPACE_SIZE);
        (0..OBJECTS).for_each(|object| update((to + 16 * object + 8) as *mut usize));
        jit::walk(|frame| frame.roots().for_each(update)).unwrap();
        *heap = to;
    }
}

/// Returns the same collector in C, with the walker of `runtime`.
pub fn collector_in_c() -> String {
    let runtime = concat!(env!("CARGO_MANIFEST_DIR"), "/runtime");
    format!(
        "#include \"{runtime}/walk.c\"
static char *from, *to;
static void update(void *data, void **reference) {{
    if (!*reference) return;
    if ((size_t)((char *)*reference - from) >= {SPACE_SIZE}) abort();
    *reference = (char *)*reference - from + to;
}}
void move_objects(char **heap, char *spaces) {{
    from = *heap;
    to = *heap = spaces + (from - spaces + {SPACE_SIZE}) % ({SPACES} * {SPACE_SIZE});
    memcpy(to, from, {SPACE_SIZE});
    memset(from, 0xdd, {SPACE_SIZE});
    for (int i = 0; i < {OBJECTS}; i++) update(0, (void **)(to + 16 * i + 8));
    if (!qbers_walk_roots(update, 0)) abort();
}}
"
    )
}
