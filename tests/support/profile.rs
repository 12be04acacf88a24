//! Reads and writes the file of a profile, by the format that the manual gives.

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub key: u64,
    pub counts: Vec<u64>,
    /// Each is the digest of a callee's name, and its lead.
    pub votes: Vec<[u64; 2]>,
}

fn digest(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0, |sum: u64, word| {
        let product = (sum ^ word)
            .wrapping_add(1)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ product >> 32
    })
}

pub fn digest_of(name: &str) -> u64 {
    digest(name.bytes().map(u64::from))
}

pub fn records(file: &[u8]) -> Vec<Record> {
    let words = Vec::from_iter(file.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it)));
    assert_eq!((&file[..8], words[1]), (&b"qbersprf"[..], 1));
    assert_eq!(words[3], digest(words[4..].iter().copied()));
    let mut records = Vec::new();
    let mut rest = &words[4..];
    while let Some(&[key, counts, votes]) = rest.split_off(..3) {
        let counts = rest.split_off(..counts as usize).unwrap().to_vec();
        let votes = rest.split_off(..2 * votes as usize).unwrap();
        let votes = votes.as_chunks().0.to_vec();
        records.push(Record { key, counts, votes });
    }
    assert!(records.is_sorted_by(|a, b| a.key < b.key));
    records
}

pub fn file(records: &[Record]) -> Vec<u8> {
    let mut words = Vec::new();
    for Record { key, counts, votes } in records {
        words.extend([*key, counts.len() as u64, votes.len() as u64]);
        words.extend(counts.iter().chain(votes.as_flattened()));
    }
    let header = [
        u64::from_le_bytes(*b"qbersprf"),
        1,
        1,
        digest(words.clone()),
    ];
    let all = header.into_iter().chain(words);
    all.flat_map(u64::to_le_bytes).collect()
}
