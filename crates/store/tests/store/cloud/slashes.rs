//! Keys with an empty segment.

use calve_core::ErrorKind::{NotFound, Refused, Throttled};

use super::*;

const DELETED: &str = "<DeleteResult><Deleted><Key>t//k</Key></Deleted></DeleteResult>";

fn deletes(server: &Server) -> Vec<String> {
    server.requests().into_iter().filter(|it| it.starts_with("POST") || it.starts_with("DELETE")).collect()
}

#[tokio::test]
async fn h06_reads_and_writes_name_the_exact_key() {
    for root in [S3, GCS, AZURE] {
        let server = Server::scripted([ok("")]).await;
        let storage = server.storage();
        storage.read(&format!("{root}/t//k")).await.unwrap();
        storage.exists(&format!("{root}t///k")).await.unwrap();
        storage.create(&format!("{root}t//k"), "").await.unwrap();
        assert_eq!(server.targets(), ["GET /bucket//t//k", "HEAD /bucket/t///k", "PUT /bucket/t//k"]);
    }
}

#[tokio::test]
async fn h06_a_store_that_lists_a_nameless_folder_is_asked_once_and_gets_the_exact_key() {
    for root in [S3, GCS, AZURE] {
        let server = Server::scripted([listing(root, &["t//", "t/k"]), ok(DELETED)]).await;
        let storage = server.storage();
        for _ in 0..2 {
            storage.remove(&format!("{root}t//k")).await.unwrap();
        }
        assert!(server.targets()[0].contains("prefix=t%2F&delimiter=%2F"), "{:?}", server.targets());
        assert_eq!((server.requests().len(), deletes(&server).len()), (3, 2));
        assert!(deletes(&server).iter().all(|request| request.contains("t//k")));
    }
}

#[tokio::test]
async fn h06_any_other_store_gets_no_delete() {
    for root in [S3, GCS, AZURE] {
        let cases = [
            // It answers for the neighbour, as SeaweedFS does, or rejects the name, as MinIO does.
            (listing(root, &["t/k"]), ok(""), Err(Refused)),
            (listing(root, &["t/k"]), failure(400, "XMinioInvalidObjectName"), Err(Refused)),
            (failure(403, "AccessDenied"), ok(""), Err(Refused)),
            (failure(503, "SlowDown"), failure(503, "SlowDown"), Err(Throttled)),
            // The last such key is gone already.
            (listing(root, &["t/k"]), failure(404, "NoSuchKey"), Ok(())),
        ];
        for (listed, found, expected) in cases {
            let server = Server::scripted([listed, found.clone()]).await;
            assert_eq!(kind(server.storage().remove(&format!("{root}t//k")).await), expected, "{found}");
            assert_eq!(deletes(&server), [""; 0]);
        }
    }
}

#[tokio::test]
async fn h06_a_file_that_its_writer_stored_with_one_slash_is_not_missing() {
    let server = Server::new(|request| match request.starts_with("HEAD /bucket/t/respelt ") {
        true => ok(""),
        false => failure(404, "NoSuchKey"),
    });
    let storage = server.await.storage();
    assert_eq!(kind(storage.read("s3://bucket/t//gone").await), Err(NotFound));
    let error = storage.read("s3://bucket/t//respelt").await.unwrap_err();
    assert_eq!(
        (error.kind(), error.message()),
        (Refused, "is not in the store, but s3://bucket/t/respelt is")
    );
}
