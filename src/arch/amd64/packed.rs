//! The table of real vector instructions, each with its SSE and AVX forms. `form::vector` picks the
//! form for a size and a CPU level.

use iced_x86::Code::{self, *};

use crate::ir::Width;
use crate::machine::Features;

/// Which operand stays a 128-bit register in the 256-bit form of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halved {
    Neither,
    Source,
    Destination,
}

/// A vector instruction.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Packed {
    /// The SSE mnemonic. AVX puts a `v` before it.
    pub name: &'static str,
    /// The SSE form, and the AVX forms on 128 and 256 bits. `INVALID` marks one that is not used.
    pub codes: [Code; 3],
    /// The CPU level that the SSE form needs.
    pub since: Features,
    pub halved: Halved,
    /// The width of any integer register that it names.
    pub scalar: Width,
    /// Whether its last source may be a whole vector in memory, with the same effect.
    pub reads_memory: bool,
}

const fn packed(name: &'static str, codes: [Code; 3]) -> Packed {
    Packed {
        name,
        codes,
        since: Features::empty(),
        halved: Halved::Neither,
        scalar: Width::Word,
        reads_memory: true,
    }
}

impl Packed {
    /// Returns whether the instruction has a form on 128 bits at this CPU level.
    pub(super) fn exists(&self, features: Features) -> bool {
        let has_avx = features.contains(Features::V3);
        self.codes[usize::from(has_avx)] != INVALID && features.contains(self.since)
    }

    const fn on_long(self) -> Packed {
        Packed {
            scalar: Width::Long,
            ..self
        }
    }

    const fn no_memory(self) -> Packed {
        Packed {
            reads_memory: false,
            ..self
        }
    }

    const fn since_v2(self) -> Packed {
        Packed {
            since: Features::V2,
            ..self
        }
    }

    const fn half_source(self) -> Packed {
        Packed {
            halved: Halved::Source,
            ..self
        }
    }

    const fn half_destination(self) -> Packed {
        Packed {
            halved: Halved::Destination,
            ..self
        }
    }
}

#[rustfmt::skip]
mod table {
    use super::*;

    pub const PADDB: Packed = packed("paddb", [Paddb_xmm_xmmm128, VEX_Vpaddb_xmm_xmm_xmmm128, VEX_Vpaddb_ymm_ymm_ymmm256]);
    pub const PADDW: Packed = packed("paddw", [Paddw_xmm_xmmm128, VEX_Vpaddw_xmm_xmm_xmmm128, VEX_Vpaddw_ymm_ymm_ymmm256]);
    pub const PADDD: Packed = packed("paddd", [Paddd_xmm_xmmm128, VEX_Vpaddd_xmm_xmm_xmmm128, VEX_Vpaddd_ymm_ymm_ymmm256]);
    pub const PADDQ: Packed = packed("paddq", [Paddq_xmm_xmmm128, VEX_Vpaddq_xmm_xmm_xmmm128, VEX_Vpaddq_ymm_ymm_ymmm256]);
    pub const ADDPS: Packed = packed("addps", [Addps_xmm_xmmm128, VEX_Vaddps_xmm_xmm_xmmm128, VEX_Vaddps_ymm_ymm_ymmm256]);
    pub const ADDPD: Packed = packed("addpd", [Addpd_xmm_xmmm128, VEX_Vaddpd_xmm_xmm_xmmm128, VEX_Vaddpd_ymm_ymm_ymmm256]);
    pub const PSUBB: Packed = packed("psubb", [Psubb_xmm_xmmm128, VEX_Vpsubb_xmm_xmm_xmmm128, VEX_Vpsubb_ymm_ymm_ymmm256]);
    pub const PSUBW: Packed = packed("psubw", [Psubw_xmm_xmmm128, VEX_Vpsubw_xmm_xmm_xmmm128, VEX_Vpsubw_ymm_ymm_ymmm256]);
    pub const PSUBD: Packed = packed("psubd", [Psubd_xmm_xmmm128, VEX_Vpsubd_xmm_xmm_xmmm128, VEX_Vpsubd_ymm_ymm_ymmm256]);
    pub const PSUBQ: Packed = packed("psubq", [Psubq_xmm_xmmm128, VEX_Vpsubq_xmm_xmm_xmmm128, VEX_Vpsubq_ymm_ymm_ymmm256]);
    pub const SUBPS: Packed = packed("subps", [Subps_xmm_xmmm128, VEX_Vsubps_xmm_xmm_xmmm128, VEX_Vsubps_ymm_ymm_ymmm256]);
    pub const SUBPD: Packed = packed("subpd", [Subpd_xmm_xmmm128, VEX_Vsubpd_xmm_xmm_xmmm128, VEX_Vsubpd_ymm_ymm_ymmm256]);
    pub const PMULLW: Packed = packed("pmullw", [Pmullw_xmm_xmmm128, VEX_Vpmullw_xmm_xmm_xmmm128, VEX_Vpmullw_ymm_ymm_ymmm256]);
    pub const MULPS: Packed = packed("mulps", [Mulps_xmm_xmmm128, VEX_Vmulps_xmm_xmm_xmmm128, VEX_Vmulps_ymm_ymm_ymmm256]);
    pub const MULPD: Packed = packed("mulpd", [Mulpd_xmm_xmmm128, VEX_Vmulpd_xmm_xmm_xmmm128, VEX_Vmulpd_ymm_ymm_ymmm256]);
    pub const DIVPS: Packed = packed("divps", [Divps_xmm_xmmm128, VEX_Vdivps_xmm_xmm_xmmm128, VEX_Vdivps_ymm_ymm_ymmm256]);
    pub const DIVPD: Packed = packed("divpd", [Divpd_xmm_xmmm128, VEX_Vdivpd_xmm_xmm_xmmm128, VEX_Vdivpd_ymm_ymm_ymmm256]);
    pub const PAND: Packed = packed("pand", [Pand_xmm_xmmm128, VEX_Vpand_xmm_xmm_xmmm128, VEX_Vpand_ymm_ymm_ymmm256]);
    pub const PANDN: Packed = packed("pandn", [Pandn_xmm_xmmm128, VEX_Vpandn_xmm_xmm_xmmm128, VEX_Vpandn_ymm_ymm_ymmm256]);
    pub const POR: Packed = packed("por", [Por_xmm_xmmm128, VEX_Vpor_xmm_xmm_xmmm128, VEX_Vpor_ymm_ymm_ymmm256]);
    pub const PXOR: Packed = packed("pxor", [Pxor_xmm_xmmm128, VEX_Vpxor_xmm_xmm_xmmm128, VEX_Vpxor_ymm_ymm_ymmm256]);
    pub const PMINSW: Packed = packed("pminsw", [Pminsw_xmm_xmmm128, VEX_Vpminsw_xmm_xmm_xmmm128, VEX_Vpminsw_ymm_ymm_ymmm256]);
    pub const PMAXSW: Packed = packed("pmaxsw", [Pmaxsw_xmm_xmmm128, VEX_Vpmaxsw_xmm_xmm_xmmm128, VEX_Vpmaxsw_ymm_ymm_ymmm256]);
    pub const PMINUB: Packed = packed("pminub", [Pminub_xmm_xmmm128, VEX_Vpminub_xmm_xmm_xmmm128, VEX_Vpminub_ymm_ymm_ymmm256]);
    pub const PMAXUB: Packed = packed("pmaxub", [Pmaxub_xmm_xmmm128, VEX_Vpmaxub_xmm_xmm_xmmm128, VEX_Vpmaxub_ymm_ymm_ymmm256]);
    pub const MINPS: Packed = packed("minps", [Minps_xmm_xmmm128, VEX_Vminps_xmm_xmm_xmmm128, VEX_Vminps_ymm_ymm_ymmm256]);
    pub const MINPD: Packed = packed("minpd", [Minpd_xmm_xmmm128, VEX_Vminpd_xmm_xmm_xmmm128, VEX_Vminpd_ymm_ymm_ymmm256]);
    pub const PCMPEQB: Packed = packed("pcmpeqb", [Pcmpeqb_xmm_xmmm128, VEX_Vpcmpeqb_xmm_xmm_xmmm128, VEX_Vpcmpeqb_ymm_ymm_ymmm256]);
    pub const PCMPEQW: Packed = packed("pcmpeqw", [Pcmpeqw_xmm_xmmm128, VEX_Vpcmpeqw_xmm_xmm_xmmm128, VEX_Vpcmpeqw_ymm_ymm_ymmm256]);
    pub const PCMPEQD: Packed = packed("pcmpeqd", [Pcmpeqd_xmm_xmmm128, VEX_Vpcmpeqd_xmm_xmm_xmmm128, VEX_Vpcmpeqd_ymm_ymm_ymmm256]);
    pub const PCMPGTB: Packed = packed("pcmpgtb", [Pcmpgtb_xmm_xmmm128, VEX_Vpcmpgtb_xmm_xmm_xmmm128, VEX_Vpcmpgtb_ymm_ymm_ymmm256]);
    pub const PCMPGTW: Packed = packed("pcmpgtw", [Pcmpgtw_xmm_xmmm128, VEX_Vpcmpgtw_xmm_xmm_xmmm128, VEX_Vpcmpgtw_ymm_ymm_ymmm256]);
    pub const PCMPGTD: Packed = packed("pcmpgtd", [Pcmpgtd_xmm_xmmm128, VEX_Vpcmpgtd_xmm_xmm_xmmm128, VEX_Vpcmpgtd_ymm_ymm_ymmm256]);
    pub const PMULUDQ: Packed = packed("pmuludq", [Pmuludq_xmm_xmmm128, VEX_Vpmuludq_xmm_xmm_xmmm128, VEX_Vpmuludq_ymm_ymm_ymmm256]);
    pub const PMADDWD: Packed = packed("pmaddwd", [Pmaddwd_xmm_xmmm128, VEX_Vpmaddwd_xmm_xmm_xmmm128, VEX_Vpmaddwd_ymm_ymm_ymmm256]);
    pub const PSADBW: Packed = packed("psadbw", [Psadbw_xmm_xmmm128, VEX_Vpsadbw_xmm_xmm_xmmm128, VEX_Vpsadbw_ymm_ymm_ymmm256]);
    pub const PACKUSWB: Packed = packed("packuswb", [Packuswb_xmm_xmmm128, VEX_Vpackuswb_xmm_xmm_xmmm128, VEX_Vpackuswb_ymm_ymm_ymmm256]);
    pub const PACKSSDW: Packed = packed("packssdw", [Packssdw_xmm_xmmm128, VEX_Vpackssdw_xmm_xmm_xmmm128, VEX_Vpackssdw_ymm_ymm_ymmm256]);
    pub const PUNPCKLBW: Packed = packed("punpcklbw", [Punpcklbw_xmm_xmmm128, VEX_Vpunpcklbw_xmm_xmm_xmmm128, VEX_Vpunpcklbw_ymm_ymm_ymmm256]);
    pub const PUNPCKLWD: Packed = packed("punpcklwd", [Punpcklwd_xmm_xmmm128, VEX_Vpunpcklwd_xmm_xmm_xmmm128, VEX_Vpunpcklwd_ymm_ymm_ymmm256]);
    pub const PUNPCKLDQ: Packed = packed("punpckldq", [Punpckldq_xmm_xmmm128, VEX_Vpunpckldq_xmm_xmm_xmmm128, VEX_Vpunpckldq_ymm_ymm_ymmm256]);
    pub const PUNPCKLQDQ: Packed = packed("punpcklqdq", [Punpcklqdq_xmm_xmmm128, VEX_Vpunpcklqdq_xmm_xmm_xmmm128, VEX_Vpunpcklqdq_ymm_ymm_ymmm256]);
    pub const PUNPCKHBW: Packed = packed("punpckhbw", [Punpckhbw_xmm_xmmm128, VEX_Vpunpckhbw_xmm_xmm_xmmm128, VEX_Vpunpckhbw_ymm_ymm_ymmm256]);
    pub const PUNPCKHWD: Packed = packed("punpckhwd", [Punpckhwd_xmm_xmmm128, VEX_Vpunpckhwd_xmm_xmm_xmmm128, VEX_Vpunpckhwd_ymm_ymm_ymmm256]);
    pub const PUNPCKHDQ: Packed = packed("punpckhdq", [Punpckhdq_xmm_xmmm128, VEX_Vpunpckhdq_xmm_xmm_xmmm128, VEX_Vpunpckhdq_ymm_ymm_ymmm256]);
    pub const PMULLD: Packed = packed("pmulld", [Pmulld_xmm_xmmm128, VEX_Vpmulld_xmm_xmm_xmmm128, VEX_Vpmulld_ymm_ymm_ymmm256]).since_v2();
    pub const PMULDQ: Packed = packed("pmuldq", [Pmuldq_xmm_xmmm128, VEX_Vpmuldq_xmm_xmm_xmmm128, VEX_Vpmuldq_ymm_ymm_ymmm256]).since_v2();
    pub const PMINSB: Packed = packed("pminsb", [Pminsb_xmm_xmmm128, VEX_Vpminsb_xmm_xmm_xmmm128, VEX_Vpminsb_ymm_ymm_ymmm256]).since_v2();
    pub const PMINSD: Packed = packed("pminsd", [Pminsd_xmm_xmmm128, VEX_Vpminsd_xmm_xmm_xmmm128, VEX_Vpminsd_ymm_ymm_ymmm256]).since_v2();
    pub const PMAXSB: Packed = packed("pmaxsb", [Pmaxsb_xmm_xmmm128, VEX_Vpmaxsb_xmm_xmm_xmmm128, VEX_Vpmaxsb_ymm_ymm_ymmm256]).since_v2();
    pub const PMAXSD: Packed = packed("pmaxsd", [Pmaxsd_xmm_xmmm128, VEX_Vpmaxsd_xmm_xmm_xmmm128, VEX_Vpmaxsd_ymm_ymm_ymmm256]).since_v2();
    pub const PMINUW: Packed = packed("pminuw", [Pminuw_xmm_xmmm128, VEX_Vpminuw_xmm_xmm_xmmm128, VEX_Vpminuw_ymm_ymm_ymmm256]).since_v2();
    pub const PMINUD: Packed = packed("pminud", [Pminud_xmm_xmmm128, VEX_Vpminud_xmm_xmm_xmmm128, VEX_Vpminud_ymm_ymm_ymmm256]).since_v2();
    pub const PMAXUW: Packed = packed("pmaxuw", [Pmaxuw_xmm_xmmm128, VEX_Vpmaxuw_xmm_xmm_xmmm128, VEX_Vpmaxuw_ymm_ymm_ymmm256]).since_v2();
    pub const PMAXUD: Packed = packed("pmaxud", [Pmaxud_xmm_xmmm128, VEX_Vpmaxud_xmm_xmm_xmmm128, VEX_Vpmaxud_ymm_ymm_ymmm256]).since_v2();
    pub const PCMPEQQ: Packed = packed("pcmpeqq", [Pcmpeqq_xmm_xmmm128, VEX_Vpcmpeqq_xmm_xmm_xmmm128, VEX_Vpcmpeqq_ymm_ymm_ymmm256]).since_v2();
    pub const PCMPGTQ: Packed = packed("pcmpgtq", [Pcmpgtq_xmm_xmmm128, VEX_Vpcmpgtq_xmm_xmm_xmmm128, VEX_Vpcmpgtq_ymm_ymm_ymmm256]).since_v2();
    pub const SQRTPS: Packed = packed("sqrtps", [Sqrtps_xmm_xmmm128, VEX_Vsqrtps_xmm_xmmm128, VEX_Vsqrtps_ymm_ymmm256]);
    pub const SQRTPD: Packed = packed("sqrtpd", [Sqrtpd_xmm_xmmm128, VEX_Vsqrtpd_xmm_xmmm128, VEX_Vsqrtpd_ymm_ymmm256]);
    pub const CVTDQ2PS: Packed = packed("cvtdq2ps", [Cvtdq2ps_xmm_xmmm128, VEX_Vcvtdq2ps_xmm_xmmm128, VEX_Vcvtdq2ps_ymm_ymmm256]);
    pub const CVTTPS2DQ: Packed = packed("cvttps2dq", [Cvttps2dq_xmm_xmmm128, VEX_Vcvttps2dq_xmm_xmmm128, VEX_Vcvttps2dq_ymm_ymmm256]);
    pub const PABSB: Packed = packed("pabsb", [Pabsb_xmm_xmmm128, VEX_Vpabsb_xmm_xmmm128, VEX_Vpabsb_ymm_ymmm256]).since_v2();
    pub const PABSW: Packed = packed("pabsw", [Pabsw_xmm_xmmm128, VEX_Vpabsw_xmm_xmmm128, VEX_Vpabsw_ymm_ymmm256]).since_v2();
    pub const PABSD: Packed = packed("pabsd", [Pabsd_xmm_xmmm128, VEX_Vpabsd_xmm_xmmm128, VEX_Vpabsd_ymm_ymmm256]).since_v2();
    pub const CMPPS: Packed = packed("cmpps", [Cmpps_xmm_xmmm128_imm8, VEX_Vcmpps_xmm_xmm_xmmm128_imm8, VEX_Vcmpps_ymm_ymm_ymmm256_imm8]);
    pub const CMPPD: Packed = packed("cmppd", [Cmppd_xmm_xmmm128_imm8, VEX_Vcmppd_xmm_xmm_xmmm128_imm8, VEX_Vcmppd_ymm_ymm_ymmm256_imm8]);
    pub const SHUFPS: Packed = packed("shufps", [Shufps_xmm_xmmm128_imm8, VEX_Vshufps_xmm_xmm_xmmm128_imm8, VEX_Vshufps_ymm_ymm_ymmm256_imm8]);
    pub const PSHUFD: Packed = packed("pshufd", [Pshufd_xmm_xmmm128_imm8, VEX_Vpshufd_xmm_xmmm128_imm8, VEX_Vpshufd_ymm_ymmm256_imm8]);
    pub const PSHUFLW: Packed = packed("pshuflw", [Pshuflw_xmm_xmmm128_imm8, VEX_Vpshuflw_xmm_xmmm128_imm8, VEX_Vpshuflw_ymm_ymmm256_imm8]);
    pub const PSHUFHW: Packed = packed("pshufhw", [Pshufhw_xmm_xmmm128_imm8, VEX_Vpshufhw_xmm_xmmm128_imm8, VEX_Vpshufhw_ymm_ymmm256_imm8]);
    pub const PSLLW: Packed = packed("psllw", [Psllw_xmm_imm8, VEX_Vpsllw_xmm_xmm_imm8, VEX_Vpsllw_ymm_ymm_imm8]);
    pub const PSLLW_BY: Packed = packed("psllw", [Psllw_xmm_xmmm128, VEX_Vpsllw_xmm_xmm_xmmm128, VEX_Vpsllw_ymm_ymm_xmmm128]).half_source();
    pub const PSLLD: Packed = packed("pslld", [Pslld_xmm_imm8, VEX_Vpslld_xmm_xmm_imm8, VEX_Vpslld_ymm_ymm_imm8]);
    pub const PSLLD_BY: Packed = packed("pslld", [Pslld_xmm_xmmm128, VEX_Vpslld_xmm_xmm_xmmm128, VEX_Vpslld_ymm_ymm_xmmm128]).half_source();
    pub const PSLLQ: Packed = packed("psllq", [Psllq_xmm_imm8, VEX_Vpsllq_xmm_xmm_imm8, VEX_Vpsllq_ymm_ymm_imm8]);
    pub const PSLLQ_BY: Packed = packed("psllq", [Psllq_xmm_xmmm128, VEX_Vpsllq_xmm_xmm_xmmm128, VEX_Vpsllq_ymm_ymm_xmmm128]).half_source();
    pub const PSRLW: Packed = packed("psrlw", [Psrlw_xmm_imm8, VEX_Vpsrlw_xmm_xmm_imm8, VEX_Vpsrlw_ymm_ymm_imm8]);
    pub const PSRLW_BY: Packed = packed("psrlw", [Psrlw_xmm_xmmm128, VEX_Vpsrlw_xmm_xmm_xmmm128, VEX_Vpsrlw_ymm_ymm_xmmm128]).half_source();
    pub const PSRLD: Packed = packed("psrld", [Psrld_xmm_imm8, VEX_Vpsrld_xmm_xmm_imm8, VEX_Vpsrld_ymm_ymm_imm8]);
    pub const PSRLD_BY: Packed = packed("psrld", [Psrld_xmm_xmmm128, VEX_Vpsrld_xmm_xmm_xmmm128, VEX_Vpsrld_ymm_ymm_xmmm128]).half_source();
    pub const PSRLQ: Packed = packed("psrlq", [Psrlq_xmm_imm8, VEX_Vpsrlq_xmm_xmm_imm8, VEX_Vpsrlq_ymm_ymm_imm8]);
    pub const PSRLQ_BY: Packed = packed("psrlq", [Psrlq_xmm_xmmm128, VEX_Vpsrlq_xmm_xmm_xmmm128, VEX_Vpsrlq_ymm_ymm_xmmm128]).half_source();
    pub const PSRAW: Packed = packed("psraw", [Psraw_xmm_imm8, VEX_Vpsraw_xmm_xmm_imm8, VEX_Vpsraw_ymm_ymm_imm8]);
    pub const PSRAW_BY: Packed = packed("psraw", [Psraw_xmm_xmmm128, VEX_Vpsraw_xmm_xmm_xmmm128, VEX_Vpsraw_ymm_ymm_xmmm128]).half_source();
    pub const PSRAD: Packed = packed("psrad", [Psrad_xmm_imm8, VEX_Vpsrad_xmm_xmm_imm8, VEX_Vpsrad_ymm_ymm_imm8]);
    pub const PSRAD_BY: Packed = packed("psrad", [Psrad_xmm_xmmm128, VEX_Vpsrad_xmm_xmm_xmmm128, VEX_Vpsrad_ymm_ymm_xmmm128]).half_source();
    pub const PSRLDQ: Packed = packed("psrldq", [Psrldq_xmm_imm8, VEX_Vpsrldq_xmm_xmm_imm8, VEX_Vpsrldq_ymm_ymm_imm8]);
    pub const PSLLVD: Packed = packed("psllvd", [INVALID, VEX_Vpsllvd_xmm_xmm_xmmm128, VEX_Vpsllvd_ymm_ymm_ymmm256]);
    pub const PSLLVQ: Packed = packed("psllvq", [INVALID, VEX_Vpsllvq_xmm_xmm_xmmm128, VEX_Vpsllvq_ymm_ymm_ymmm256]);
    pub const PSRLVD: Packed = packed("psrlvd", [INVALID, VEX_Vpsrlvd_xmm_xmm_xmmm128, VEX_Vpsrlvd_ymm_ymm_ymmm256]);
    pub const PSRLVQ: Packed = packed("psrlvq", [INVALID, VEX_Vpsrlvq_xmm_xmm_xmmm128, VEX_Vpsrlvq_ymm_ymm_ymmm256]);
    pub const PSRAVD: Packed = packed("psravd", [INVALID, VEX_Vpsravd_xmm_xmm_xmmm128, VEX_Vpsravd_ymm_ymm_ymmm256]);
    pub const PMOVZXBW: Packed = packed("pmovzxbw", [Pmovzxbw_xmm_xmmm64, VEX_Vpmovzxbw_xmm_xmmm64, VEX_Vpmovzxbw_ymm_xmmm128]).half_source().since_v2();
    pub const PMOVZXWD: Packed = packed("pmovzxwd", [Pmovzxwd_xmm_xmmm64, VEX_Vpmovzxwd_xmm_xmmm64, VEX_Vpmovzxwd_ymm_xmmm128]).half_source().since_v2();
    pub const PMOVZXDQ: Packed = packed("pmovzxdq", [Pmovzxdq_xmm_xmmm64, VEX_Vpmovzxdq_xmm_xmmm64, VEX_Vpmovzxdq_ymm_xmmm128]).half_source().since_v2();
    pub const PMOVSXBW: Packed = packed("pmovsxbw", [Pmovsxbw_xmm_xmmm64, VEX_Vpmovsxbw_xmm_xmmm64, VEX_Vpmovsxbw_ymm_xmmm128]).half_source().since_v2();
    pub const PMOVSXWD: Packed = packed("pmovsxwd", [Pmovsxwd_xmm_xmmm64, VEX_Vpmovsxwd_xmm_xmmm64, VEX_Vpmovsxwd_ymm_xmmm128]).half_source().since_v2();
    pub const PMOVSXDQ: Packed = packed("pmovsxdq", [Pmovsxdq_xmm_xmmm64, VEX_Vpmovsxdq_xmm_xmmm64, VEX_Vpmovsxdq_ymm_xmmm128]).half_source().since_v2();
    pub const CVTPS2PD: Packed = packed("cvtps2pd", [Cvtps2pd_xmm_xmmm64, VEX_Vcvtps2pd_xmm_xmmm64, VEX_Vcvtps2pd_ymm_xmmm128]).half_source();
    pub const CVTDQ2PD: Packed = packed("cvtdq2pd", [Cvtdq2pd_xmm_xmmm64, VEX_Vcvtdq2pd_xmm_xmmm64, VEX_Vcvtdq2pd_ymm_xmmm128]).half_source();
    pub const CVTPD2PS: Packed = packed("cvtpd2ps", [Cvtpd2ps_xmm_xmmm128, VEX_Vcvtpd2ps_xmm_xmmm128, VEX_Vcvtpd2ps_xmm_ymmm256]).half_destination().no_memory();
    pub const CVTTPD2DQ: Packed = packed("cvttpd2dq", [Cvttpd2dq_xmm_xmmm128, VEX_Vcvttpd2dq_xmm_xmmm128, VEX_Vcvttpd2dq_xmm_ymmm256]).half_destination().no_memory();
    pub const PBROADCASTD: Packed = packed("pbroadcastd", [INVALID, VEX_Vpbroadcastd_xmm_xmmm32, VEX_Vpbroadcastd_ymm_xmmm32]).half_source();
    pub const PBROADCASTQ: Packed = packed("pbroadcastq", [INVALID, VEX_Vpbroadcastq_xmm_xmmm64, VEX_Vpbroadcastq_ymm_xmmm64]).half_source();
    pub const EXTRACT: Packed = packed("extracti128", [INVALID, INVALID, VEX_Vextracti128_xmmm128_ymm_imm8]).half_destination().no_memory();
    pub const INSERT: Packed = packed("inserti128", [INVALID, INVALID, VEX_Vinserti128_ymm_ymm_xmmm128_imm8]).half_source();
    pub const PERMQ: Packed = packed("permq", [INVALID, INVALID, VEX_Vpermq_ymm_ymmm256_imm8]);
    pub const PADDSB: Packed = packed("paddsb", [Paddsb_xmm_xmmm128, VEX_Vpaddsb_xmm_xmm_xmmm128, VEX_Vpaddsb_ymm_ymm_ymmm256]);
    pub const PADDSW: Packed = packed("paddsw", [Paddsw_xmm_xmmm128, VEX_Vpaddsw_xmm_xmm_xmmm128, VEX_Vpaddsw_ymm_ymm_ymmm256]);
    pub const PADDUSB: Packed = packed("paddusb", [Paddusb_xmm_xmmm128, VEX_Vpaddusb_xmm_xmm_xmmm128, VEX_Vpaddusb_ymm_ymm_ymmm256]);
    pub const PADDUSW: Packed = packed("paddusw", [Paddusw_xmm_xmmm128, VEX_Vpaddusw_xmm_xmm_xmmm128, VEX_Vpaddusw_ymm_ymm_ymmm256]);
    pub const PSUBSB: Packed = packed("psubsb", [Psubsb_xmm_xmmm128, VEX_Vpsubsb_xmm_xmm_xmmm128, VEX_Vpsubsb_ymm_ymm_ymmm256]);
    pub const PSUBSW: Packed = packed("psubsw", [Psubsw_xmm_xmmm128, VEX_Vpsubsw_xmm_xmm_xmmm128, VEX_Vpsubsw_ymm_ymm_ymmm256]);
    pub const PSUBUSB: Packed = packed("psubusb", [Psubusb_xmm_xmmm128, VEX_Vpsubusb_xmm_xmm_xmmm128, VEX_Vpsubusb_ymm_ymm_ymmm256]);
    pub const PSUBUSW: Packed = packed("psubusw", [Psubusw_xmm_xmmm128, VEX_Vpsubusw_xmm_xmm_xmmm128, VEX_Vpsubusw_ymm_ymm_ymmm256]);
    pub const PAVGB: Packed = packed("pavgb", [Pavgb_xmm_xmmm128, VEX_Vpavgb_xmm_xmm_xmmm128, VEX_Vpavgb_ymm_ymm_ymmm256]);
    pub const PAVGW: Packed = packed("pavgw", [Pavgw_xmm_xmmm128, VEX_Vpavgw_xmm_xmm_xmmm128, VEX_Vpavgw_ymm_ymm_ymmm256]);
    pub const PMULHW: Packed = packed("pmulhw", [Pmulhw_xmm_xmmm128, VEX_Vpmulhw_xmm_xmm_xmmm128, VEX_Vpmulhw_ymm_ymm_ymmm256]);
    pub const PMULHUW: Packed = packed("pmulhuw", [Pmulhuw_xmm_xmmm128, VEX_Vpmulhuw_xmm_xmm_xmmm128, VEX_Vpmulhuw_ymm_ymm_ymmm256]);
    pub const MAXPS: Packed = packed("maxps", [Maxps_xmm_xmmm128, VEX_Vmaxps_xmm_xmm_xmmm128, VEX_Vmaxps_ymm_ymm_ymmm256]);
    pub const MAXPD: Packed = packed("maxpd", [Maxpd_xmm_xmmm128, VEX_Vmaxpd_xmm_xmm_xmmm128, VEX_Vmaxpd_ymm_ymm_ymmm256]);
    pub const PACKSSWB: Packed = packed("packsswb", [Packsswb_xmm_xmmm128, VEX_Vpacksswb_xmm_xmm_xmmm128, VEX_Vpacksswb_ymm_ymm_ymmm256]);
    pub const PUNPCKHQDQ: Packed = packed("punpckhqdq", [Punpckhqdq_xmm_xmmm128, VEX_Vpunpckhqdq_xmm_xmm_xmmm128, VEX_Vpunpckhqdq_ymm_ymm_ymmm256]);
    pub const PMULHRSW: Packed = packed("pmulhrsw", [Pmulhrsw_xmm_xmmm128, VEX_Vpmulhrsw_xmm_xmm_xmmm128, VEX_Vpmulhrsw_ymm_ymm_ymmm256]).since_v2();
    pub const PMADDUBSW: Packed = packed("pmaddubsw", [Pmaddubsw_xmm_xmmm128, VEX_Vpmaddubsw_xmm_xmm_xmmm128, VEX_Vpmaddubsw_ymm_ymm_ymmm256]).since_v2();
    pub const PACKUSDW: Packed = packed("packusdw", [Packusdw_xmm_xmmm128, VEX_Vpackusdw_xmm_xmm_xmmm128, VEX_Vpackusdw_ymm_ymm_ymmm256]).since_v2();
    pub const PSHUFB: Packed = packed("pshufb", [Pshufb_xmm_xmmm128, VEX_Vpshufb_xmm_xmm_xmmm128, VEX_Vpshufb_ymm_ymm_ymmm256]).since_v2();
    pub const PALIGNR: Packed = packed("palignr", [Palignr_xmm_xmmm128_imm8, VEX_Vpalignr_xmm_xmm_xmmm128_imm8, INVALID]).since_v2();
    pub const PBLENDW: Packed = packed("pblendw", [Pblendw_xmm_xmmm128_imm8, VEX_Vpblendw_xmm_xmm_xmmm128_imm8, INVALID]).since_v2();
    pub const BLENDPS: Packed = packed("blendps", [Blendps_xmm_xmmm128_imm8, VEX_Vblendps_xmm_xmm_xmmm128_imm8, INVALID]).since_v2();
    pub const ROUNDPS: Packed = packed("roundps", [Roundps_xmm_xmmm128_imm8, VEX_Vroundps_xmm_xmmm128_imm8, VEX_Vroundps_ymm_ymmm256_imm8]).since_v2();
    pub const ROUNDPD: Packed = packed("roundpd", [Roundpd_xmm_xmmm128_imm8, VEX_Vroundpd_xmm_xmmm128_imm8, VEX_Vroundpd_ymm_ymmm256_imm8]).since_v2();
    pub const FMADDPS: Packed = packed("fmadd231ps", [INVALID, VEX_Vfmadd231ps_xmm_xmm_xmmm128, VEX_Vfmadd231ps_ymm_ymm_ymmm256]);
    pub const FMADDPD: Packed = packed("fmadd231pd", [INVALID, VEX_Vfmadd231pd_xmm_xmm_xmmm128, VEX_Vfmadd231pd_ymm_ymm_ymmm256]);
    pub const PBLENDVB: Packed = packed("pblendvb", [INVALID, VEX_Vpblendvb_xmm_xmm_xmmm128_xmm, VEX_Vpblendvb_ymm_ymm_ymmm256_ymm]);
    pub const PTEST: Packed = packed("ptest", [Ptest_xmm_xmmm128, VEX_Vptest_xmm_xmmm128, INVALID]).since_v2();
    pub const PSLLDQ: Packed = packed("pslldq", [Pslldq_xmm_imm8, VEX_Vpslldq_xmm_xmm_imm8, INVALID]);
    pub const PBROADCASTB: Packed = packed("pbroadcastb", [INVALID, VEX_Vpbroadcastb_xmm_xmmm8, VEX_Vpbroadcastb_ymm_xmmm8]).half_source();
    pub const PBROADCASTW: Packed = packed("pbroadcastw", [INVALID, VEX_Vpbroadcastw_xmm_xmmm16, VEX_Vpbroadcastw_ymm_xmmm16]).half_source();
    pub const MOVDDUP: Packed = packed("movddup", [Movddup_xmm_xmmm64, VEX_Vmovddup_xmm_xmmm64, INVALID]).since_v2();
    pub const MOVSS: Packed = packed("movss", [Movss_xmm_xmmm32, INVALID, INVALID]).no_memory();
    pub const MOVSD: Packed = packed("movsd", [Movsd_xmm_xmmm64, VEX_Vmovsd_xmm_xmm_xmm, INVALID]).no_memory();
    pub const MOVLHPS: Packed = packed("movlhps", [Movlhps_xmm_xmm, VEX_Vmovlhps_xmm_xmm_xmm, INVALID]).no_memory();
    pub const INSERTPS: Packed = packed("insertps", [Insertps_xmm_xmmm32_imm8, VEX_Vinsertps_xmm_xmm_xmmm32_imm8, INVALID]).since_v2().no_memory();
    pub const PINSRB: Packed = packed("pinsrb", [Pinsrb_xmm_r32m8_imm8, VEX_Vpinsrb_xmm_xmm_r32m8_imm8, INVALID]).since_v2();
    pub const PINSRW: Packed = packed("pinsrw", [Pinsrw_xmm_r32m16_imm8, VEX_Vpinsrw_xmm_xmm_r32m16_imm8, INVALID]);
    pub const PINSRD: Packed = packed("pinsrd", [Pinsrd_xmm_rm32_imm8, VEX_Vpinsrd_xmm_xmm_rm32_imm8, INVALID]).since_v2();
    pub const PINSRQ: Packed = packed("pinsrq", [Pinsrq_xmm_rm64_imm8, VEX_Vpinsrq_xmm_xmm_rm64_imm8, INVALID]).since_v2().on_long();
    pub const PEXTRB: Packed = packed("pextrb", [Pextrb_r32m8_xmm_imm8, VEX_Vpextrb_r32m8_xmm_imm8, INVALID]).since_v2();
    pub const PEXTRW: Packed = packed("pextrw", [Pextrw_r32_xmm_imm8, VEX_Vpextrw_r32_xmm_imm8, INVALID]);
    pub const PEXTRD: Packed = packed("pextrd", [Pextrd_rm32_xmm_imm8, VEX_Vpextrd_rm32_xmm_imm8, INVALID]).since_v2();
    pub const PEXTRQ: Packed = packed("pextrq", [Pextrq_rm64_xmm_imm8, VEX_Vpextrq_rm64_xmm_imm8, INVALID]).since_v2().on_long();
    pub const PMOVMSKB: Packed = packed("pmovmskb", [Pmovmskb_r32_xmm, VEX_Vpmovmskb_r32_xmm, INVALID]).no_memory();
    pub const MOVMSKPS: Packed = packed("movmskps", [Movmskps_r32_xmm, VEX_Vmovmskps_r32_xmm, INVALID]).no_memory();
    pub const MOVMSKPD: Packed = packed("movmskpd", [Movmskpd_r32_xmm, VEX_Vmovmskpd_r32_xmm, INVALID]).no_memory();
    pub const LOAD_LONG: Packed = packed("movq", [Movq_xmm_xmmm64, VEX_Vmovq_xmm_xmmm64, INVALID]);
    pub const LOAD_LOW: Packed = packed("movlps", [Movlps_xmm_m64, VEX_Vmovlps_xmm_xmm_m64, INVALID]);
    pub const LOAD_HIGH: Packed = packed("movhps", [Movhps_xmm_m64, VEX_Vmovhps_xmm_xmm_m64, INVALID]);
    pub const STORE_HALF: Packed = packed("pextrw", [Pextrw_r32m16_xmm_imm8, VEX_Vpextrw_r32m16_xmm_imm8, INVALID]).since_v2();
    pub const STORE_LOW: Packed = packed("movlps", [Movlps_m64_xmm, VEX_Vmovlps_m64_xmm, INVALID]);
    pub const STORE_HIGH: Packed = packed("movhps", [Movhps_m64_xmm, VEX_Vmovhps_m64_xmm, INVALID]);
    /// Even its AVX form faults on memory that is not aligned, as a spill slot need not be.
    pub const COPY: Packed = packed("movaps", [Movaps_xmm_xmmm128, VEX_Vmovaps_xmm_xmmm128, VEX_Vmovaps_ymm_ymmm256]).no_memory();
    pub const LOAD: Packed = packed("movups", [Movups_xmm_xmmm128, VEX_Vmovups_xmm_xmmm128, VEX_Vmovups_ymm_ymmm256]);
    pub const LOAD_TWICE: Packed = packed("broadcasti128", [INVALID, INVALID, VEX_Vbroadcasti128_ymm_m128]);
    pub const STORE: Packed = packed("movups", [Movups_xmmm128_xmm, VEX_Vmovups_xmmm128_xmm, VEX_Vmovups_ymmm256_ymm]);
    pub const FROM_WORD: Packed = packed("movd", [Movd_xmm_rm32, VEX_Vmovd_xmm_rm32, INVALID]);
    pub const FROM_LONG: Packed = packed("movq", [Movq_xmm_rm64, VEX_Vmovq_xmm_rm64, INVALID]).on_long();
    pub const TO_WORD: Packed = packed("movd", [Movd_rm32_xmm, VEX_Vmovd_rm32_xmm, INVALID]);
    pub const TO_LONG: Packed = packed("movq", [Movq_rm64_xmm, VEX_Vmovq_rm64_xmm, INVALID]).on_long();

    /// Indexed by the side, and then by the integer lane.
    pub const INTERLEAVES: [[&Packed; 4]; 2] = [
        [&PUNPCKLBW, &PUNPCKLWD, &PUNPCKLDQ, &PUNPCKLQDQ],
        [&PUNPCKHBW, &PUNPCKHWD, &PUNPCKHDQ, &PUNPCKHQDQ],
    ];
}

pub(super) use table::*;
