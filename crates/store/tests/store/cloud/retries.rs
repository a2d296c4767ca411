use calve_core::ErrorKind::Throttled;
use calve_core::FileLister;
use futures::TryStreamExt;

use super::*;

/// A busy store, a stale connection, and then `reply`.
async fn recovering(reply: &str) -> Server {
    Server::scripted([failure(503, "SlowDown"), String::new(), ok(reply)]).await
}

#[tokio::test]
async fn every_request_outlasts_a_passing_fault() {
    let check = async |root: &str| {
        let path = format!("{root}k");
        let server = Server::scripted([ok("cut short").replace(" short", ""), ok("whole")]).await;
        assert_eq!(server.patient_storage().read(&path).await.unwrap(), "whole");
        assert_eq!(recovering("").await.patient_storage().exists(&path).await, Ok(true));
        assert_eq!(recovering("").await.patient_storage().create(&path, "x").await, Ok(true));
        assert_eq!(recovering("").await.patient_storage().replace(&path, "x").await, Ok(()));
        let server = recovering("<DeleteResult><Deleted><Key>k</Key></Deleted></DeleteResult>").await;
        assert_eq!(server.patient_storage().remove(&path).await, Ok(()));
        assert_eq!(server.requests().len(), 3);
    };
    futures::future::join_all([S3, GCS, AZURE].map(check)).await;
}

#[tokio::test]
async fn a_listing_repeats_only_the_page_that_failed() {
    let first = "<ListBucketResult><NextContinuationToken>2</NextContinuationToken></ListBucketResult>";
    let server = Server::scripted([ok(first), failure(429, ""), ok("<ListBucketResult/>")]).await;
    let pages: Vec<_> = server.patient_storage().list(S3).try_collect().await.unwrap();
    let tokens = Vec::from_iter(server.requests().iter().map(|it| it.contains("continuation-token=2")));
    assert_eq!((pages.len(), tokens), (2, vec![false, true, true]));
}

#[tokio::test]
async fn the_clients_add_no_retries_of_their_own() {
    for root in [S3, GCS, AZURE] {
        let server = Server::scripted([failure(503, "SlowDown")]).await;
        assert_eq!(kind(server.storage().read(&format!("{root}k")).await), Err(Throttled));
        assert_eq!(server.requests().len(), 1, "{root}");
    }
}

#[tokio::test]
async fn a_store_that_asks_for_an_hour_is_not_asked_again() {
    let server = Server::scripted([reply_with(429, "retry-after: 3600\r\n", ""), ok("")]).await;
    assert_eq!(kind(server.patient_storage().read("s3://bucket/k").await), Err(Throttled));
}
