//! A small file system of its own for a data directory, which only root can make.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::installation::give_to_server;
use crate::process::scratch_dir;

pub struct Disk {
    dir: TempDir,
    is_mounted: bool,
}

impl Disk {
    /// An ordinary directory where mounting is not allowed.
    pub fn new(megabytes: usize) -> Self {
        let mut disk = Self { dir: scratch_dir(), is_mounted: false };
        fs::create_dir(disk.root()).expect("a mount point");
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &format!("size={megabytes}m,mode=700"), "pg_postage"]);
        disk.is_mounted = mount.arg(disk.root()).output().is_ok_and(|done| done.status.success());
        give_to_server(disk.dir.path());
        give_to_server(&disk.root());
        disk
    }

    fn root(&self) -> PathBuf {
        self.dir.path().join("disk")
    }

    pub fn data_dir(&self) -> PathBuf {
        self.root().join("data")
    }

    pub fn can_fill(&self) -> bool {
        self.is_mounted
    }

    /// Takes all the room that there is, also what has come free since the last call.
    pub fn fill(&self) {
        assert!(self.is_mounted, "this would fill the machine's own disk");
        let filler = File::options().create(true).append(true).open(self.root().join("filler"));
        let mut zeros = io::BufReader::with_capacity(1 << 20, io::repeat(0).take(u64::MAX));
        let error = filler.and_then(|mut filler| io::copy(&mut zeros, &mut filler));
        assert_eq!(error.expect_err("the disk ends").kind(), io::ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        fs::remove_file(self.root().join("filler")).expect("the disk was filled");
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if self.is_mounted {
            let _ = Command::new("umount").arg("--lazy").arg(self.root()).output();
        }
    }
}
