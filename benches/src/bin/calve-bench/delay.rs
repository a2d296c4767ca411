//! Distance for a local server. The interop suite's Python proxy would itself be the bottleneck.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::thread;
use std::time::Duration;

use crate::Result;

/// Logs a line for each request: the method, the target, and the number of keys in its body.
pub(crate) fn serve(port: u16, upstream: u16, milliseconds: u64, log: &Path) -> Result<()> {
    let log = &File::options().create(true).append(true).open(log)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    thread::scope(|scope| {
        for client in listener.incoming() {
            let (client, server) = (client?, TcpStream::connect((Ipv4Addr::LOCALHOST, upstream))?);
            client.set_nodelay(true)?;
            server.set_nodelay(true)?;
            let (mut answers, mut asker) = (server.try_clone()?, client.try_clone()?);
            // Either side may hang up at any time, which the other must then see.
            scope.spawn(move || {
                let _ = io::copy(&mut answers, &mut asker);
                asker.shutdown(Shutdown::Both)
            });
            scope.spawn(move || {
                let _ = relay(&client, &server, Duration::from_millis(milliseconds), log);
                server.shutdown(Shutdown::Both)
            });
        }
        Ok(())
    })
}

fn relay(client: &TcpStream, mut server: &TcpStream, delay: Duration, mut log: &File) -> io::Result<()> {
    let mut client = BufReader::new(client);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if client.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        thread::sleep(delay);
        // Before the body, which a client that expects `100 Continue` holds back.
        server.write_all(head.as_bytes())?;
        let body = read_body(&mut client, &head.to_ascii_lowercase())?;
        let keys = body.windows(5).filter(|bytes| bytes == b"<Key>").count();
        let request = head.split(" HTTP/").next().unwrap_or_default();
        log.write_all(format!("{request} {keys}\n").as_bytes())?;
        server.write_all(&body)?;
    }
}

fn read_body(client: &mut impl BufRead, head: &str) -> io::Result<Vec<u8>> {
    let header = |name| head.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let mut body = Vec::new();
    if header("transfer-encoding:") == Some("chunked") {
        loop {
            let mut line = String::new();
            client.read_line(&mut line)?;
            let length = u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
            body.extend(line.as_bytes());
            client.by_ref().take(length + 2).read_to_end(&mut body)?;
            if length == 0 {
                return Ok(body);
            }
        }
    }
    let length = header("content-length:").map_or(Ok(0), str::parse).map_err(io::Error::other)?;
    client.take(length).read_to_end(&mut body)?;
    Ok(body)
}
