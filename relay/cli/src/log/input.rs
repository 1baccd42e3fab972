//! A file's bytes as text, hashed on the way.

use std::{
    cell::RefCell,
    io::{self, Read},
    rc::Rc,
};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use sha2::{Digest, Sha256};

#[derive(Clone, Default)]
pub struct Input(Rc<RefCell<Sha256>>);

impl Input {
    pub fn open(bytes: Box<dyn Read>, encoding: &'static Encoding) -> (Self, Box<dyn Read>) {
        let input = Self::default();
        let mut decoder = DecodeReaderBytesBuilder::new();
        let text = decoder.encoding(Some(encoding)).bom_override(true);
        (input.clone(), Box::new(text.build(Hashing { bytes, input })))
    }

    pub fn sha256(&self) -> String {
        hex::encode(self.0.borrow().clone().finalize())
    }
}

struct Hashing {
    bytes: Box<dyn Read>,
    input: Input,
}

impl Read for Hashing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.bytes.read(buffer)?;
        self.input.0.borrow_mut().update(&buffer[..size]);
        Ok(size)
    }
}
