//! Stores that lack a part of S3, and credentials that may not ask for a missing key.

use calve_core::ErrorKind::{Denied, NotFound, Refused, Throttled};
use calve_core::FileDeleter;
use calve_fake::delete_batch;

use super::*;

const UNIQUE: &str = "s3://bucket/00001-0e059d4b-e5e8-41af-a763-76cbf3a3d0bc.metadata.json";

#[tokio::test]
async fn without_bulk_delete_each_key_gets_a_request() {
    let answers = [(501, "NotImplemented"), (400, "NotImplemented"), (400, "InvalidArgument"), (405, "")];
    for (status, code) in answers {
        let server = Server::new(move |request| match request.split(' ').nth(1).unwrap() {
            "/bucket?delete" => failure(status, code),
            "/bucket/locked" => failure(403, "AccessDenied"),
            _ => reply_with(204, "", ""),
        });
        let server = server.await;
        let storage = server.storage();
        assert_eq!(storage.delete(&delete_batch(["s3://bucket/a", "s3://bucket/b"])).await, [Ok(()), Ok(())]);
        assert_eq!(kind(storage.remove("s3://bucket/locked").await), Err(Denied));
        let mut targets = server.targets();
        targets.sort();
        assert_eq!(
            targets,
            ["DELETE /bucket/a", "DELETE /bucket/b", "DELETE /bucket/locked", "POST /bucket?delete"]
        );
    }
}

#[tokio::test]
async fn one_rejected_bulk_delete_does_not_end_them() {
    let deleted = || ok("<DeleteResult><Deleted><Key>k</Key></Deleted></DeleteResult>");
    let server = Server::scripted([deleted(), failure(400, "BadDigest"), ok(""), deleted()]).await;
    let storage = server.storage();
    for _ in 0..3 {
        storage.remove("s3://bucket/k").await.unwrap();
    }
    assert_eq!(server.targets()[2..], ["DELETE /bucket/k", "POST /bucket?delete"]);
}

/// Rejects conditions, and answers a HEAD with `head` and a plain write with `put`.
async fn without_conditions(head: String, put: String) -> Server {
    let server = Server::new(move |request| match request.starts_with("PUT") {
        true if request.contains("if-none-match") => failure(501, "NotImplemented"),
        true => put.clone(),
        false => head.clone(),
    });
    server.await
}

fn plain_writes(server: &Server) -> usize {
    server.requests().iter().filter(|it| it.starts_with("PUT") && !it.contains("if-none-match")).count()
}

#[tokio::test]
async fn without_conditional_writes_only_an_unused_name_with_a_uuid_is_written() {
    let cases = [
        (UNIQUE, failure(404, "NoSuchKey"), Ok(true), 1),
        (UNIQUE, ok(""), Ok(false), 0),
        (UNIQUE, failure(403, "AccessDenied"), Err(Denied), 0),
        (
            "s3://bucket/0e059d4b-e5e8-41af-a763-76cbf3a3d0bc/v2.metadata.json",
            failure(404, "NoSuchKey"),
            Err(Refused),
            0,
        ),
    ];
    for (path, head, expected, writes) in cases {
        let server = without_conditions(head, ok("")).await;
        assert_eq!(kind(server.storage().create(path, "ours").await), expected, "{path}");
        assert_eq!(plain_writes(&server), writes, "{path}");
    }
}

#[tokio::test]
async fn h20_a_plain_write_that_may_yet_land_keeps_its_name() {
    let server = without_conditions(failure(404, "NoSuchKey"), failure(503, "SlowDown")).await;
    let storage = server.storage();
    assert_eq!(kind(storage.create(UNIQUE, "first").await), Err(Throttled));
    assert_eq!(storage.create(UNIQUE, "second").await, Ok(false));
    assert!(server.requests().iter().all(|request| !request.ends_with("second")));
    assert_eq!(kind(storage.create(UNIQUE, "first").await), Err(Throttled));
}

#[tokio::test]
async fn a_403_is_a_missing_file_only_if_a_whole_listing_lacks_it() {
    let unfinished =
        ok("<ListBucketResult><NextContinuationToken>2</NextContinuationToken></ListBucketResult>");
    let cases = [
        ("AccessDenied", listing(S3, &[]), NotFound),
        ("AccessDenied", listing(S3, &["t/k.crc", "t/k/"]), NotFound),
        ("AccessDenied", listing(S3, &["t/k"]), Denied),
        ("AccessDenied", unfinished, Denied),
        ("AccessDenied", failure(403, "AccessDenied"), Denied),
        ("AccessDenied", failure(404, "NoSuchBucket"), Denied),
        ("AccessDenied", failure(503, "SlowDown"), Throttled),
        ("SignatureDoesNotMatch", listing(S3, &[]), Denied),
    ];
    for (code, listed, expected) in cases {
        let context = format!("{code}, {listed}");
        let server = Server::new(move |request| match request.split(' ').next().unwrap() {
            "GET" if request.contains("&prefix=t%2Fk&") => listed.clone(),
            "GET" => failure(403, code),
            _ => reply_with(403, "", ""),
        });
        let storage = server.await.storage();
        assert_eq!(kind(storage.read("s3://bucket/t/k").await), Err(expected), "{context}");
        let exists = if expected == NotFound { Ok(false) } else { Err(expected) };
        assert_eq!(kind(storage.exists("s3://bucket/t/k").await), exists, "{context}");
    }
}
