//! An HTTP server on loopback, for the answers that real servers seldom give.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

/// A status that closes the connection without an answer.
pub(super) const HANG_UP: u16 = 0;

#[derive(Debug, Clone)]
pub(super) struct Seen {
    /// The method and the target, as in `GET /v1/config`.
    pub(super) line: String,
    headers: BTreeMap<String, String>,
    pub(super) body: String,
}

impl Seen {
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub(super) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub(super) struct Server {
    pub(super) uri: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    pub(super) async fn start(mut answer: impl FnMut(&Seen) -> (u16, Value) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { uri: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let seen = server.seen.clone();
        tokio::spawn(async move {
            loop {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                let Some(request) = read(&mut stream).await else { continue };
                let (status, body) = answer(&request);
                seen.lock().unwrap().push(request);
                if status != HANG_UP {
                    let body = body.to_string();
                    let head = format!(
                        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\netag: \"1\"\r\n\
                         last-modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n\r\n",
                        body.len()
                    );
                    stream.write_all((head + &body).as_bytes()).await.unwrap();
                }
            }
        });
        server
    }

    /// The requests so far whose line holds `part`.
    pub(super) fn seen(&self, part: &str) -> Vec<Seen> {
        self.seen.lock().unwrap().iter().filter(|seen| seen.line.contains(part)).cloned().collect()
    }
}

async fn read(stream: &mut BufReader<TcpStream>) -> Option<Seen> {
    let mut lines = (&mut *stream).lines();
    let line = lines.next_line().await.ok()??.trim_end_matches(" HTTP/1.1").to_owned();
    let mut headers = BTreeMap::new();
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(':') {
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).await.ok()?;
    Some(Seen { line, headers, body: String::from_utf8(body).unwrap() })
}
