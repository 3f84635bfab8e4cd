//! What the header of a file of tokens, or the files beside it, say about it.

use crate::codec::npy;
use crate::error::{Error, Result};
use crate::io::{Input, Pinned, Reading, Source};
use crate::schema::DType;

pub(super) const DATATROVE: &str = ".ds";
/// Where each document ends, as a u64 count of tokens.
pub(super) const INDEX: &str = ".index";
/// `tokenizer|bytes in a token`, and in the next line the number of tokens.
pub(super) const METADATA: &str = ".metadata";

/// 256 i32: magic, version, the number of tokens, and zeros.
const LLM_C_HEADER: u64 = 1024;
const LLM_C: [(u32, u32, DType); 2] = [(20_240_520, 1, DType::UInt16), (20_240_801, 7, DType::UInt32)];
/// Its evaluation sets, weights, training states and tokenizers, which are named `.bin` too.
const LLM_C_OTHERS: [u32; 6] = [20_240_522, 20_240_326, 20_240_327, 20_240_328, 20_240_527, 20_240_803];
const MOST_TOKENS: u64 = 1 << 48;
const MOST_TEXT: usize = 64 << 10;

pub(super) struct Layout {
    pub dtype: DType,
    /// The offset of the first token.
    pub start: u64,
    /// How many there are, if that is stated.
    pub tokens: Option<u64>,
    /// datatrove's index.
    pub ends: Option<Pinned>,
}

/// The first three words, if the others are zero as llm.c's are.
fn llm_c_header(head: &[u8]) -> Option<[u32; 3]> {
    let (words, rest) = head.split_at_checked(12)?;
    let word = |nth: usize| u32::from_le_bytes(words.as_chunks().0[nth]);
    (rest.len() >= 64 && rest.iter().all(|&byte| byte == 0)).then(|| [0, 1, 2].map(word))
}

fn first_word(head: &[u8]) -> u32 {
    head.first_chunk().map_or(0, |&word| u32::from_le_bytes(word))
}

pub(super) fn is_of_llm_c(head: &[u8]) -> bool {
    LLM_C.iter().any(|it| it.0 == first_word(head)) && matches!(head.get(5..8), Some([0, 0, 0]))
}

impl Layout {
    /// Leaves `input` at the first token.
    pub fn read(input: &mut Input, source: &Source, dtype: Option<DType>) -> Result<Self> {
        let stated = match input.head() {
            head if is_of_llm_c(head) => Some(Self::of_llm_c(head)?),
            head if head.starts_with(npy::MAGIC) => Some(Self::of_array(input)?),
            _ if source.has_ending(DATATROVE) => Self::of_datatrove(source, input, dtype)?,
            head => Self::check_bare(head).map(|()| None)?,
        };
        let layout = match (stated, dtype) {
            (Some(stated), Some(dtype)) if dtype != stated.dtype => {
                let cause = format!("the option dtype is {dtype}, but the file states {}", stated.dtype);
                return Err(
                    Error::argument(cause).remedy("Leave the option out, and declare the field to cast it")
                );
            }
            (Some(stated), _) => stated,
            (None, Some(dtype)) => Self { dtype, start: 0, tokens: None, ends: None },
            (None, None) => return Err(unknown_dtype(input.head()).in_file(&source.path)),
        };
        if layout.tokens.is_some_and(|tokens| tokens > MOST_TOKENS) {
            return Err(Error::damaged("it states more tokens than a file can have"));
        }
        if input.skip(layout.start) < layout.start {
            return input.end().and(Err(Error::damaged("the file is truncated: it ends within its header")));
        }
        Ok(layout)
    }

    fn check_bare(head: &[u8]) -> Result<()> {
        if LLM_C_OTHERS.contains(&first_word(head)) && matches!(head.get(5..8), Some([0, 0, 0])) {
            return Err(Error::format(
                "this file of llm.c holds a model, a tokenizer or test questions, and no stream of tokens",
            )
            .remedy("Name the files of tokens with a glob"));
        }
        match llm_c_header(head) {
            Some([magic, 1 | 7, (1..)]) if magic > 1 << 16 => {
                Err(Error::damaged("it has the header of an llm.c file with a wrong magic number"))
            }
            _ => Ok(()),
        }
    }

    fn of_llm_c(head: &[u8]) -> Result<Self> {
        let damaged = || Error::damaged("its llm.c header is damaged or truncated");
        let [magic, version, tokens] = llm_c_header(head).ok_or_else(damaged)?;
        let unknown = || Error::format(format!("this version of llm.c's files, {version}, is not supported"));
        let &(.., dtype) = LLM_C.iter().find(|it| (it.0, it.1) == (magic, version)).ok_or_else(unknown)?;
        Ok(Self { dtype, start: LLM_C_HEADER, tokens: Some(tokens.into()), ends: None })
    }

    fn of_array(input: &mut Input) -> Result<Self> {
        let start = npy::header_size(input.head());
        let flat = npy::flat_elements(&input.peek(0, start.min(MOST_TEXT)))?;
        let other = || Error::format("this NumPy array is not of little-endian integers in row-major order");
        let (dtype, tokens) = flat.filter(|it| it.0.is_integer()).ok_or_else(other)?;
        Ok(Self { dtype, start: start as u64, tokens: Some(tokens as u64), ends: None })
    }

    fn of_datatrove(source: &Source, input: &Input, given: Option<DType>) -> Result<Option<Self>> {
        let described =
            source.companion("", METADATA)?.map(|it| metadata(&it).map_err(|error| error.in_file(&it.path)));
        let (described, mut listed) = (described.transpose()?, None);
        let ends = source.companion("", INDEX)?.map(Source::pin).transpose()?;
        if let Some((ends, file)) = &ends {
            let damaged = |cause: String| Err(Error::damaged(cause).in_file(&ends.source.path));
            if file.size % 8 != 0 {
                return damaged(format!("the index is truncated: it has {} bytes", file.size));
            }
            let last =
                file.size.checked_sub(8).map_or(Ok(0), |at| file.numbers_at::<8>(at, 1).map(|it| it[0]))?;
            if let Some((_, tokens)) = described.filter(|it| it.1 != last) {
                return damaged(format!("the index ends at token {last}, but the metadata states {tokens}"));
            }
            listed = Some(last);
        }
        let tokens = described.map(|it| it.1).or(listed);
        let size = input.seekable().map(|file| file.size);
        let by_size = |dtype: &DType| {
            tokens.and_then(|it| it.checked_mul(dtype.size() as u64)).is_some_and(|it| Some(it) == size)
        };
        let dtype = described
            .and_then(|it| it.0)
            .or(given)
            .or_else(|| [DType::UInt16, DType::UInt32].into_iter().find(by_size));
        match (dtype, tokens) {
            (Some(dtype), _) => Ok(Some(Self { dtype, start: 0, tokens, ends: ends.map(|it| it.0) })),
            (None, Some(tokens)) => Err(Error::damaged(format!(
                "its size is not that of the {tokens} tokens that are listed for it"
            ))),
            (None, None) => Ok(None),
        }
    }
}

/// The dtype, which early releases did not note, and the number of tokens.
fn metadata(source: &Source) -> Result<(Option<DType>, u64)> {
    let (mut input, mut bytes) = (source.open(Reading::Whole)?, vec![0; MOST_TEXT]);
    let count = input.fill(&mut bytes);
    input.end()?;
    let text = String::from_utf8_lossy(&bytes[..count]);
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut parse = || {
        let dtype = match lines.next()?.rsplit_once('|').map(|it| it.1) {
            Some("2") => Some(DType::UInt16),
            Some("4") => Some(DType::UInt32),
            Some(_) => return None,
            None => None,
        };
        Some((dtype, lines.next()?.parse().ok()?))
    };
    parse().ok_or_else(|| {
        Error::corrupt("this is not datatrove's metadata: UTF-8 with the lines \"tokenizer|2 or 4\" and the number of tokens")
            .remedy("Copy the file again, or remove it")
    })
}

fn unknown_dtype(head: &[u8]) -> Error {
    // The upper halves of real tokens are tiny. It is only a hint, since a wrong width gives plausible numbers.
    let words = head.as_chunks::<4>().0;
    let is_wide = !words.is_empty() && words.iter().all(|word| word[2] < 8 && word[3] == 0);
    let (example, hint) =
        if is_wide { ("uint32", ", which its first bytes suggest") } else { ("uint16", "") };
    Error::format("nothing tells what this file holds").mark_earlier_incomplete().remedy(format!(
        "If it is bare tokens, give their dtype, as in format=\"tokens\", options={{\"dtype\": \"{example}\"}} \
         (--format tokens --option dtype={example}){hint}. A Megatron .bin needs its .idx beside it"
    ))
}
