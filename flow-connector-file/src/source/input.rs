//! A file or a pipe as UTF-8: decompressed, decoded, and without its byte-order mark.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::task::Waker;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

pub(super) const STDIN: &str = "-";
const CHUNK: usize = 64 << 10;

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
    Plain(File),
    Unpacked(Box<dyn Read + Send>),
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
    follow: bool,
}

fn unpacked(
    start: &[u8],
    all: impl Read + Send + 'static,
) -> io::Result<Result<Box<dyn Read + Send>, Box<dyn Read + Send>>> {
    Ok(match start {
        [0x1f, 0x8b, ..] => Ok(Box::new(flate2::read::MultiGzDecoder::new(all))),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Ok(Box::new(zstd::Decoder::new(all)?)),
        _ => Err(Box::new(all)),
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
            let (Ok(mut pipe) | Err(mut pipe)) = unpacked(&start, Cursor::new(start.clone()).chain(pipe))?;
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
    })?;
    Ok(Bytes::Piped(chunks))
}

/// How much of a regular file comes before an offset of its text. That is known only for plain UTF-8.
pub(super) fn bytes_before(path: &Path, encoding: Option<&'static Encoding>, offset: u64) -> Option<u64> {
    let mut input = Input::open(Some(path), encoding, false, Waker::noop()).ok()?;
    input.plain_file()?;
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
        let bytes = match path.map(Path::to_owned) {
            None => piped(|| Ok(Box::new(io::stdin())), waker.clone())?,
            Some(path) if !path.metadata()?.is_file() => {
                piped(|| Ok(Box::new(File::open(path)?)), waker.clone())?
            }
            Some(path) => {
                let (mut file, mut start) = (File::open(path)?, Vec::new());
                (&file).take(4).read_to_end(&mut start)?;
                file.rewind()?;
                unpacked(&start, file.try_clone()?)?.map_or(Bytes::Plain(file), Bytes::Unpacked)
            }
        };
        Ok(Self { bytes, decoding: Decoding::Unknown(encoding), undecoded: Vec::new(), follow })
    }

    /// Appends about `wanted` bytes at most.
    pub(super) fn fill(&mut self, out: &mut Vec<u8>, wanted: usize) -> io::Result<Filled> {
        let target = if matches!(self.decoding, Decoding::Utf8(_)) { &mut *out } else { &mut self.undecoded };
        let at_end = if self.follow { Filled::Nothing } else { Filled::End };
        let filled = match &mut self.bytes {
            Bytes::Plain(file) => {
                target.reserve(wanted);
                if file.take(wanted as u64).read_to_end(target)? > 0 { Filled::More } else { at_end }
            }
            Bytes::Unpacked(file) => match file.take(wanted as u64).read_to_end(target)? {
                0 => Filled::End,
                _ => Filled::More,
            },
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
            && (self.undecoded.len() >= 3 || filled == Filled::End)
        {
            let (encoding, mark) =
                Encoding::for_bom(&self.undecoded).unwrap_or_else(|| match (given, &self.undecoded[..]) {
                    (Some(given), _) => (given, 0),
                    (None, [1..=255, 0, ..]) => (UTF_16LE, 0),
                    (None, [0, 1..=255, ..]) => (UTF_16BE, 0),
                    _ => (UTF_8, 0),
                });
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
    pub(super) fn seek(&mut self, offset: u64) -> io::Result<bool> {
        match (&mut self.bytes, &self.decoding) {
            (Bytes::Plain(file), Decoding::Utf8(mark)) => {
                file.seek(SeekFrom::Start(offset + mark)).map(|_| true)
            }
            _ => Ok(false),
        }
    }

    pub(super) fn plain_file(&self) -> Option<&File> {
        if let Bytes::Plain(file) = &self.bytes { Some(file) } else { None }
    }
}
