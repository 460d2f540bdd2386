//! Images that are read from the memory of a process.

use super::Workshop;
use crate::Image;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use whycpu_address::RunAddress;
use whycpu_os::process::{Credentials, LiveProcess, Mapping, ReadMemory};

/// A child of the test, by its id.
#[derive(Clone, Copy, Debug)]
struct Child(u32);

impl ReadMemory for Child {
    fn read_some<'a>(&self, address: RunAddress, buffer: &'a mut [u8]) -> &'a [u8] {
        let length = File::open(format!("/proc/{}/mem", self.0)).unwrap().read_at(buffer, address.0);
        &buffer[..length.unwrap_or(0)]
    }
}

impl LiveProcess for Child {
    fn mappings(&self) -> io::Result<Vec<Mapping>> {
        Ok(Mapping::parse_all(&fs::read(format!("/proc/{}/maps", self.0))?))
    }

    fn open_memory(&self) -> io::Result<Box<dyn ReadMemory>> {
        Ok(Box::new(*self))
    }

    fn executable(&self) -> Option<(Mapping, RunAddress)> {
        None
    }

    fn credentials(&self) -> io::Result<Credentials> {
        Ok(Credentials { own_pid: self.0, user: 0, root: "/".into() })
    }

    fn start_time_ns(&self) -> io::Result<u64> {
        Ok(0)
    }
}

#[test]
fn a_deleted_library_is_rebuilt_from_memory() {
    let shop = Workshop::new();
    shop.run("cc -O2 -shared -fPIC $S/shapes.c -o plain; cp plain libgone.so");
    let mut echo = Command::new("cat");
    echo.env("LD_PRELOAD", shop.path("libgone.so")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut echo = echo.spawn().unwrap();
    echo.stdin.as_ref().unwrap().write_all(b"?").unwrap();
    echo.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    shop.run("rm libgone.so");

    let process = Child(echo.id());
    let mapping = process.mappings().unwrap().into_iter().find(|mapping| mapping.deleted).unwrap();
    let (image, plain) = (Image::from_memory(&process, &mapping).unwrap(), shop.image("plain"));
    echo.wait().unwrap();
    assert_eq!((image.module_name(), image.build_id()), ("libgone.so", plain.build_id()));
    let checked = shop.address_of("plain", "checked");
    assert_eq!(
        (image.name(checked), image.function_at(checked)),
        ("checked".into(), plain.function_at(checked))
    );
}
