//! Compiles generated programs with wrong profiles, and replaces their loops while they run.

use std::hash::{DefaultHasher, Hasher};

use qbers::jit::Module;
use qbers::{Options, Profile, Source};

use super::{Run, worker};
use crate::support::profile;

/// What else is done to a program than compiling it with a setting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feedback {
    None,
    RandomProfile,
    /// It is tiered, and is optimised after a random number of rounds.
    Replaced,
}

impl Feedback {
    pub const ALL: [Feedback; 3] = [Feedback::None, Feedback::RandomProfile, Feedback::Replaced];

    pub fn run(self, il: &[u8], options: Options) -> Run {
        // The choices depend on the first lines alone, so that most steps of shrinking keep them.
        let mut hasher = DefaultHasher::new();
        hasher.write(&il[..il.len().min(2000)]);
        let mut rng = fastrand::Rng::with_seed(hasher.finish());
        match self {
            Feedback::None => worker::run_guarded(&compile(il, &options)?),
            Feedback::RandomProfile => {
                let profile = random_profile(il, &mut rng)?;
                worker::run_guarded(&compile(il, &options.profile_use(profile))?)
            }
            Feedback::Replaced => {
                let rounds = 1 << rng.u32(..6);
                let options = options.tiered(true).lazy(rng.u8(..8) == 0);
                let module = compile(il, &options.replace_after(rng.u64(1..=rounds)))?;
                let state = worker::run_guarded(&module)?;
                // A fault that the verifier has found in a replacement shows only here.
                module.optimise().wait().map_err(|it| it.to_string())?;
                Ok(state)
            }
        }
    }
}

fn compile(il: &[u8], options: &Options) -> Result<Module, String> {
    let compiled = worker::linker().compile(&[Source::new("generated.ssa", il)], options);
    compiled.module().map_err(|error| error.to_string())
}

/// Returns a profile that fits the program, and whose counts are anything.
fn random_profile(il: &[u8], rng: &mut fastrand::Rng) -> Result<Profile, String> {
    let options = Options::new().tiered(true).verify(false).threads(1);
    let mut records = profile::records(&compile(il, &options)?.profile().to_bytes());
    let headers = str::from_utf8(il)
        .unwrap()
        .lines()
        .filter(|it| it.contains("function "));
    let names = Vec::from_iter(headers.filter_map(|it| it.split(['$', '(']).nth(1)));
    let zeros = rng.u8(..200);
    let bits = *rng.choice(&[4, 12, 12, 20, 20, 64]).unwrap();
    let count = |rng: &mut fastrand::Rng| match rng.u8(..) < zeros {
        true => 0,
        false => rng.u64(..) >> (64 - rng.u32(1..=bits)),
    };
    for record in &mut records {
        record.counts.fill_with(|| count(rng));
        let vote = || {
            [
                profile::digest_of(rng.choice(&names).unwrap()),
                count(rng) << 8,
            ]
        };
        record.votes.fill_with(vote);
    }
    records.retain(|_| rng.u8(..10) > 0);
    Ok(Profile::from_bytes(&profile::file(&records)).unwrap())
}
