//! A file or a pipe as UTF-8: decompressed, decoded, and without its byte-order mark.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::task::Waker;

use encoding_rs::{DecoderResult, Encoding, UTF_8};

use super::raw::Raw;
use super::unpack::{Packing, Unpacker};

pub(super) const STDIN: &str = "-";
/// Stands for bytes that are no text at all. No user can name this encoding.
pub(super) static BINARY: &Encoding = encoding_rs::REPLACEMENT;

const CHUNK: usize = 64 << 10;

pub(crate) type OpenStream = Box<dyn FnOnce() -> io::Result<Box<dyn Read + Send>> + Send>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Filled {
    More,
    /// Nothing for now.
    Nothing,
    End,
    /// What comes next is not of this encoding.
    Malformed(&'static str),
}

enum Bytes {
    Plain(Raw),
    Packed(Unpacker<BufReader<Raw>>),
    /// A followed file that is too short to tell whether it is packed.
    Undecided(Arc<File>),
    Piped(Receiver<io::Result<Vec<u8>>>),
}

enum Decoding {
    /// Too few bytes have come to tell whether there is a mark.
    Unknown(Option<&'static Encoding>),
    /// Passed on as it is, after a mark of this length.
    Utf8(u64),
    Other(Box<encoding_rs::Decoder>),
    Failed(&'static str),
}

pub(super) struct Input {
    bytes: Bytes,
    decoding: Decoding,
    undecoded: Vec<u8>,
    /// None for a pipe.
    pub(super) file: Option<Arc<File>>,
}

fn of_file(file: &Arc<File>, follow: bool) -> io::Result<Bytes> {
    let mut start = Vec::new();
    Raw::new(file.clone(), false).take(4).read_to_end(&mut start)?;
    let raw = Raw::new(file.clone(), follow);
    Ok(match Packing::of(&start) {
        Some(packing) => Bytes::Packed(Unpacker::new(packing, BufReader::with_capacity(CHUNK / 2, raw))),
        None if follow && start.len() < 4 && !start.contains(&b'\n') => Bytes::Undecided(file.clone()),
        None => Bytes::Plain(raw),
    })
}

/// Reading a pipe blocks, so a thread does it.
fn piped(
    open: impl FnOnce() -> io::Result<Box<dyn Read + Send>> + Send + 'static,
    waker: Waker,
) -> io::Result<Bytes> {
    let (sender, chunks) = mpsc::sync_channel(16);
    std::thread::Builder::new().name("flow-pipe".to_owned()).spawn(move || {
        let pump = || {
            let (mut pipe, mut start) = (open()?, Vec::new());
            pipe.by_ref().take(4).read_to_end(&mut start)?;
            let (packing, all) = (Packing::of(&start), Cursor::new(start).chain(pipe));
            let mut pipe: Box<dyn Read> = match packing {
                Some(packing) => Box::new(Unpacker::new(packing, BufReader::new(all))),
                None => Box::new(all),
            };
            let mut chunk = vec![0; CHUNK];
            loop {
                match pipe.read(&mut chunk) {
                    Ok(len) if len == 0 || sender.send(Ok(chunk[..len].to_vec())).is_err() => return Ok(()),
                    Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                    _ => waker.wake_by_ref(),
                }
            }
        };
        if let Err(error) = pump() {
            drop(sender.send(Err(error)));
        }
        drop(sender);
        waker.wake();
    })?;
    Ok(Bytes::Piped(chunks))
}

/// Appends what a file has, up to `wanted` bytes.
fn read_some(file: impl Read, out: &mut Vec<u8>, wanted: usize) -> io::Result<Filled> {
    let before = out.len();
    out.reserve(wanted);
    match file.take(wanted as u64).read_to_end(out) {
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
        _ if out.len() > before => Ok(Filled::More),
        Err(_) => Ok(Filled::Nothing),
        Ok(_) => Ok(Filled::End),
    }
}

/// How much of a regular file comes before an offset of its text. That is known only for plain UTF-8.
pub(super) fn bytes_before(path: &Path, encoding: Option<&'static Encoding>, offset: u64) -> Option<u64> {
    let mut input =
        Input::open(Some(path), encoding, false, Waker::noop()).ok().filter(|input| !input.is_packed())?;
    input.fill(&mut Vec::new(), 4).ok()?;
    if let Decoding::Utf8(mark) = input.decoding { Some(offset + mark) } else { None }
}

impl Input {
    /// Opens a path, or else standard input.
    pub(super) fn open(
        path: Option<&Path>,
        encoding: Option<&'static Encoding>,
        follow: bool,
        waker: &Waker,
    ) -> io::Result<Self> {
        let (bytes, file) = match path.map(Path::to_owned) {
            None => (piped(|| Ok(Box::new(io::stdin())), waker.clone())?, None),
            Some(path) if !path.metadata()?.is_file() => {
                (piped(|| Ok(Box::new(File::open(path)?)), waker.clone())?, None)
            }
            Some(path) => {
                let file = Arc::new(File::open(path)?);
                (of_file(&file, follow)?, Some(file))
            }
        };
        Ok(Self::new(bytes, encoding, file))
    }

    /// Reads what `open` gives as it would a pipe.
    pub(super) fn of_stream(
        open: OpenStream,
        encoding: Option<&'static Encoding>,
        waker: &Waker,
    ) -> io::Result<Self> {
        Ok(Self::new(piped(open, waker.clone())?, encoding, None))
    }

    fn new(bytes: Bytes, encoding: Option<&'static Encoding>, file: Option<Arc<File>>) -> Self {
        let decoding = if encoding == Some(BINARY) { Decoding::Utf8(0) } else { Decoding::Unknown(encoding) };
        Self { bytes, decoding, undecoded: Vec::new(), file }
    }

    /// Appends about `wanted` bytes at most.
    pub(super) fn fill(&mut self, out: &mut Vec<u8>, wanted: usize) -> io::Result<Filled> {
        if let Bytes::Undecided(file) = &self.bytes {
            self.bytes = of_file(file, true)?;
        }
        let target = if matches!(self.decoding, Decoding::Utf8(_)) { &mut *out } else { &mut self.undecoded };
        let filled = match &mut self.bytes {
            Bytes::Plain(file) => read_some(file, target, wanted)?,
            Bytes::Packed(file) => read_some(file, target, wanted)?,
            Bytes::Undecided(_) => Filled::Nothing,
            Bytes::Piped(chunks) => match chunks.try_recv() {
                Ok(chunk) => Cursor::new(chunk?).read_to_end(target).map(|_| Filled::More)?,
                Err(TryRecvError::Empty) => Filled::Nothing,
                Err(TryRecvError::Disconnected) => Filled::End,
            },
        };
        Ok(self.decode(out, filled))
    }

    fn decode(&mut self, out: &mut Vec<u8>, filled: Filled) -> Filled {
        if let Decoding::Unknown(given) = self.decoding
            && (self.undecoded.len() >= 3 || self.undecoded.contains(&b'\n') || filled == Filled::End)
        {
            let (encoding, mark) = Encoding::for_bom(&self.undecoded).unwrap_or((given.unwrap_or(UTF_8), 0));
            self.undecoded.drain(..mark);
            self.decoding = match encoding == UTF_8 {
                true => Decoding::Utf8(mark as u64),
                false => Decoding::Other(Box::new(encoding.new_decoder_without_bom_handling())),
            };
        }
        match &mut self.decoding {
            Decoding::Unknown(_) => {}
            Decoding::Utf8(_) => out.append(&mut self.undecoded),
            Decoding::Failed(encoding) => return Filled::Malformed(encoding),
            Decoding::Other(decoder) => {
                let mut text = String::with_capacity(3 * self.undecoded.len() + 16);
                let (result, _) = decoder.decode_to_string_without_replacement(
                    &self.undecoded,
                    &mut text,
                    filled == Filled::End,
                );
                out.extend_from_slice(text.as_bytes());
                self.undecoded.clear();
                if result != DecoderResult::InputEmpty {
                    // The rows before the fault come first, so that it is reported on its own line.
                    self.decoding = Decoding::Failed(decoder.encoding().name());
                    return Filled::More;
                }
            }
        }
        filled
    }

    /// Jumps to an offset of the text, and says whether this input can.
    pub(super) fn seek(&mut self, offset: u64) -> bool {
        let (Bytes::Plain(file), Decoding::Utf8(mark)) = (&mut self.bytes, &self.decoding) else {
            return false;
        };
        file.seek(offset + mark);
        true
    }

    pub(super) fn is_packed(&self) -> bool {
        matches!(self.bytes, Bytes::Packed(_))
    }

    /// How much of a regular file has been read. None in the middle of a compressed member.
    pub(super) fn bytes_read(&self) -> Option<u64> {
        match &self.bytes {
            Bytes::Plain(file) => Some(file.offset),
            Bytes::Packed(file) => file.between_members().map(|packed| packed.get_ref().offset),
            Bytes::Undecided(_) => Some(0),
            Bytes::Piped(_) => None,
        }
    }
}
