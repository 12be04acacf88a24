//! The kernels. Each is the body of a loop over integers and doubles, which updates a sum.

pub const COUNT: usize = 4096;

/// Each text is a body, and then any functions that it calls. A `;` ends a line.
pub struct Kernel {
    pub name: &'static str,
    /// It has `%x`, `%f` and `%sum`.
    il: [&'static str; 2],
    /// It has `v7`, `v8` and `v4`, and leaves the sum in `v10`.
    clif: [&'static str; 2],
}

impl Kernel {
    pub fn il(&self) -> String {
        let ([body, rest], doubles) = (self.il, 8 * COUNT);
        let text = format!(
            "export function l $kernel(l %data, l %n) {{; @start; %i =l copy 0; %sum =l copy 0
            @loop; %p =l shl %i, 3; %p =l add %data, %p; %x =l loadl %p; %p =l add %p, {doubles}; %f =d loadd %p
            {body}
            %i =l add %i, 1; %more =w cultl %i, %n; jnz %more, @loop, @done
            @done; ret %sum; @trap; hlt; }}
            {rest}"
        );
        text.replace(';', "\n")
    }

    pub fn clif(&self) -> String {
        let ([body, rest], doubles) = (self.clif, 8 * COUNT);
        let callee = if rest.is_empty() {
            ""
        } else {
            "fn0 = colocated u0:1(i64, i64) -> i64 tail"
        };
        let text = format!(
            "function u0:0(i64, i64) -> i64 system_v {{; {callee}
            block0(v0: i64, v1: i64):; v2 = iconst.i64 0; v91 = iconst.i64 1; v93 = iconst.i64 3; v97 = iconst.i64 7
            jump block1(v2, v2)
            block1(v3: i64, v4: i64):; v5 = ishl v3, v93; v6 = iadd v0, v5
            v7 = load.i64 notrap aligned v6; v8 = load.f64 notrap aligned v6+{doubles}
            {body}
            v11 = iadd v3, v91; v12 = icmp ult v11, v1; brif v12, block1(v11, v10), block2
            block2:; return v10; }}
            {rest}"
        );
        text.replace(';', "\n")
    }
}

pub const KERNELS: &[Kernel] = &[
    Kernel {
        name: "checked arithmetic",
        il: ["%y =l mul %x, %i; %o =w smulol %x, %i; jnz %o, @trap, @add
            @add; %t =l add %sum, %y; %o =w saddol %sum, %y; jnz %o, @trap, @on; @on; %sum =l copy %t", ""],
        clif: ["v20, v21 = smul_overflow v7, v3; trapnz v21, int_ovf; v10, v22 = sadd_overflow v4, v20; trapnz v22, int_ovf", ""],
    },
    Kernel {
        name: "bit counts",
        il: ["%a =l popcnt %x; %b =l clz %x; %c =l ctz %x; %a =l add %a, %b; %a =l xor %a, %c; %sum =l add %sum, %a", ""],
        clif: ["v20 = popcnt v7; v21 = clz v7; v22 = ctz v7; v23 = iadd v20, v21; v24 = bxor v23, v22; v10 = iadd v4, v24", ""],
    },
    Kernel {
        name: "roundings",
        il: ["%a =d floor %f; %b =d nearest %f; %a =d add %a, %b; %y =l cast %a; %sum =l add %sum, %y", ""],
        clif: ["v20 = floor v8; v21 = nearest v8; v22 = fadd v20, v21; v23 = bitcast.i64 v22; v10 = iadd v4, v23", ""],
    },
    Kernel {
        name: "saturation",
        il: ["%w =w dtosisat %f; %y =l extsw %w; %sum =l add %sum, %y", ""],
        clif: ["v20 = fcvt_to_sint_sat.i32 v8; v21 = sextend.i64 v20; v10 = iadd v4, v21", ""],
    },
    Kernel {
        name: "float select",
        il: ["%c =w cltd %f, d_0; %a =d add %f, %f; %a =d select %c, %a, %f; %y =l cast %a; %sum =l add %sum, %y", ""],
        clif: ["v20 = f64const 0.0; v21 = fcmp lt v8, v20; v22 = fadd v8, v8; v23 = select v21, v22, v8
            v24 = bitcast.i64 v23; v10 = iadd v4, v24", ""],
    },
    Kernel {
        name: "bounds checks",
        il: ["%j =l and %x, 4095; %o =w cugel %j, %n; jnz %o, @trap, @on
            @on; %q =l shl %j, 3; %q =l add %data, %q; %y =l loadl %q; %sum =l add %sum, %y", ""],
        clif: ["v20 = iconst.i64 4095; v21 = band v7, v20; v22 = icmp uge v21, v1; trapnz v22, heap_oob
            v23 = ishl v21, v93; v24 = iadd v0, v23; v25 = load.i64 notrap aligned v24; v10 = iadd v4, v25", ""],
    },
    Kernel {
        name: "switch interpreter",
        il: ["%op =w and %x, 7; switchw %op, @on, 0 @a, 1 @b, 2 @c, 3 @d, 4 @e, 5 @f
            @a; %sum =l add %sum, %x; jmp @on; @b; %sum =l sub %sum, %x; jmp @on; @c; %sum =l xor %sum, %x; jmp @on
            @d; %sum =l mul %sum, %x; jmp @on; @e; %sum =l rotl %sum, 3; jmp @on; @f; %sum =l or %sum, %i; @on", ""],
        clif: ["v20 = band v7, v97; v21 = ireduce.i32 v20
            br_table v21, block9(v4), [block3, block4, block5, block6, block7, block8]
            block3:; v23 = iadd v4, v7; jump block9(v23); block4:; v24 = isub v4, v7; jump block9(v24)
            block5:; v25 = bxor v4, v7; jump block9(v25); block6:; v26 = imul v4, v7; jump block9(v26)
            block7:; v27 = rotl v4, v93; jump block9(v27); block8:; v28 = bor v4, v3; jump block9(v28); block9(v10: i64):", ""],
    },
    Kernel {
        name: "tail calls",
        il: ["%sum =l call $even(l %sum, l 7)",
            "function l $even(l %s, l %k) {; @start; jnz %k, @on, @end; @end; ret %s
            @on; %s =l add %s, %k; %k =l sub %k, 1; tail call $odd(l %s, l %k); }
            function l $odd(l %s, l %k) {; @start; jnz %k, @on, @end; @end; ret %s
            @on; %s =l xor %s, %k; %k =l sub %k, 1; tail call $even(l %s, l %k); }"],
        clif: ["v10 = call fn0(v4, v97)",
            "function u0:1(i64, i64) -> i64 tail {; fn0 = colocated u0:2(i64, i64) -> i64 tail
            block0(v0: i64, v1: i64):; brif v1, block1, block2; block2:; return v0
            block1:; v2 = iadd v0, v1; v3 = iconst.i64 1; v4 = isub v1, v3; return_call fn0(v2, v4); }
            function u0:2(i64, i64) -> i64 tail {; fn0 = colocated u0:1(i64, i64) -> i64 tail
            block0(v0: i64, v1: i64):; brif v1, block1, block2; block2:; return v0
            block1:; v2 = bxor v0, v1; v3 = iconst.i64 1; v4 = isub v1, v3; return_call fn0(v2, v4); }"],
    },
];
