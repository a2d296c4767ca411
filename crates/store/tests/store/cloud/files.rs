use calve_core::ErrorKind::{Config, Denied, Invalid, NotFound, Refused, Throttled, Transient};
use calve_store::{MAX_FILE_BYTES, key_unwrapper};

use super::*;

#[tokio::test]
async fn a_read_is_one_get_of_the_exact_key() {
    let server = Server::scripted([ok("content")]).await;
    assert_eq!(server.storage().read("s3a://bucket/ts=10%3A00/a#b").await.unwrap(), "content");
    let [request] = &server.requests()[..] else { panic!("more than one request") };
    assert!(request.starts_with("GET /bucket/ts%3D10%253A00/a%23b "), "{request}");
}

#[tokio::test]
async fn a_failed_read_says_what_to_do_next() {
    let huge = ok("").replace("length: 0", &format!("length: {}", MAX_FILE_BYTES + 1));
    let cases = [
        (failure(404, "NoSuchKey"), NotFound),
        (failure(404, "BlobNotFound"), NotFound),
        (failure(404, "NoSuchBucket"), Config),
        (failure(404, "ContainerNotFound"), Config),
        (failure(403, "AccessDenied"), Denied),
        (failure(400, "ExpiredToken"), Denied),
        (failure(503, "SlowDown"), Throttled),
        (failure(429, ""), Throttled),
        (failure(500, "InternalError"), Transient),
        (ok("cut short").replace(" short", ""), Transient),
        (String::new(), Transient),
        (huge, Invalid),
    ];
    for (reply, expected) in cases {
        let storage = Server::scripted([reply.clone()]).await.storage();
        let reads = [S3, GCS, AZURE].map(async |root| kind(storage.read(&format!("{root}k")).await));
        assert_eq!(futures::future::join_all(reads).await, vec![Err(expected); 3], "{reply}");
    }
}

#[tokio::test]
async fn a_missing_bucket_is_not_a_missing_file() {
    let server = Server::scripted([reply_with(404, "", ""), failure(404, "NoSuchBucket")]).await;
    assert_eq!(kind(server.storage().exists("s3://bucket/k").await), Err(Config));
}

#[tokio::test]
async fn a_folder_that_answers_a_get_is_still_no_file() {
    let server = Server::scripted([reply_with(404, "", ""), ok(""), listing(S3, &["folder/"])]).await;
    assert_eq!(server.storage().exists("s3://bucket/folder").await, Ok(false));
}

#[tokio::test]
async fn a_bare_404_is_a_missing_file_only_if_a_listing_agrees() {
    let bare = || reply_with(404, "", "no route");
    for root in [S3, GCS, AZURE] {
        for (listed, expected) in
            [(bare(), Config), (listing(root, &["k"]), Config), (listing(root, &[]), NotFound)]
        {
            let server = Server::scripted([bare(), listed]).await;
            assert_eq!(kind(server.storage().read(&format!("{root}k")).await), Err(expected), "{root}");
        }
    }
}

#[tokio::test]
async fn a_gateway_does_not_confirm_a_delete() {
    let login = reply_with(200, "content-type: text/html\r\n", "<html>Sign in</html>");
    for (reply, expected) in [(reply_with(404, "", "no route"), Config), (login, ErrorKind::Other)] {
        let storage = Server::scripted([reply]).await.storage();
        assert_eq!(kind(storage.remove("gs://bucket/k").await), Err(expected));
    }
}

#[tokio::test]
async fn a_write_to_s3_has_the_checksum_that_object_lock_needs() {
    let server = Server::scripted([ok("")]).await;
    server.storage().create("s3://bucket/k", "content").await.unwrap();
    assert!(server.requests()[0].contains("content-md5: mgNkuembtIDdJeHwKEyFVQ=="));
}

#[tokio::test]
async fn a_dead_endpoint_is_named() {
    // Bound but not listening, so that no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let storage =
        Storage::new(properties(&format!("http://{address}"), &[("retry.total-timeout-ms", "")])).unwrap();
    for root in [S3, GCS, AZURE] {
        let error = storage.remove(&format!("{root}k")).await.unwrap_err();
        assert!(error.message().starts_with(&format!("cannot connect to {address}")), "{error}");
        assert_eq!(kind::<()>(Err(error)), Err(Transient));
    }
    #[cfg(feature = "hdfs")]
    assert_eq!(kind(storage.read(&format!("hdfs://{address}/k")).await), Err(Transient));
}

#[tokio::test]
async fn h20_a_create_tells_a_certain_outcome_from_a_doubtful_one() {
    let (lost, exists) = (|| failure(500, "InternalError"), || failure(412, "PreconditionFailed"));
    let cases = [
        ([exists(), ok("ours"), ok("")], Ok(false)),
        ([lost(), exists(), ok("ours")], Ok(true)),
        ([String::new(), exists(), ok("ours")], Ok(true)),
        ([lost(), exists(), ok("theirs")], Ok(false)),
        ([lost(), exists(), failure(403, "AccessDenied")], Err(Transient)),
        ([lost(), failure(403, "AccessDenied"), ok("")], Err(Transient)),
        ([failure(409, "ConditionalRequestConflict"), failure(404, "NoSuchKey"), ok("")], Err(Transient)),
        ([failure(403, "AccessDenied"), ok(""), ok("")], Err(Denied)),
    ];
    for (replies, expected) in cases {
        let server = Server::scripted(replies.clone()).await;
        assert_eq!(
            kind(server.patient_storage().create("s3://bucket/k", "ours").await),
            expected,
            "{replies:?}"
        );
        assert!(server.requests()[0].contains("if-none-match: *"));
    }
}

#[tokio::test]
async fn a_bucket_s_region_is_learned_once() {
    let server = Server::new(|request| match request.contains("/eu-north-1/s3/") {
        true => ok("content"),
        false => reply_with(301, "x-amz-bucket-region: eu-north-1\r\n", ""),
    });
    let server = server.await;
    let storage = server.storage();
    for _ in 0..2 {
        assert_eq!(storage.read("s3://bucket/k").await.unwrap(), "content");
    }
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn a_bad_setting_is_named_before_any_request() {
    let server = Server::scripted([ok("")]).await;
    let cases = [
        (S3, ("s3.remote-signing-enabled", "True"), Refused, "s3.remote-signing-enabled"),
        (S3, ("s3.path-style-access", "yes"), Config, "s3.path-style-access"),
        (S3, ("s3.access-key-id", "half"), Config, "s3.secret-access-key"),
        (S3, ("s3.endpoint", "ftp://127.0.0.1"), Config, "s3.endpoint"),
        (S3, ("s3.region", "a/b"), Config, "s3.region"),
        (S3, ("s3.request-timeout", "-1"), Config, "s3.request-timeout"),
        (S3, ("client.session-token", "hunter2\nx"), Config, "AWS session token"),
        (GCS, ("gcs.oauth2.token", "hunter2\nx"), Config, "gcs.oauth2.token"),
        (AZURE, ("adls.account-name", "other"), Config, "`other`"),
        ("s3://bucket?x/", ("", ""), Config, "does not name a bucket"),
        ("s3://bucket/../", ("", ""), Refused, "cannot be named exactly"),
    ];
    for (root, setting, expected, words) in cases {
        let read =
            async { Storage::new(properties(&server.url, &[setting]))?.read(&format!("{root}k")).await };
        let error = read.await.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!(kind::<()>(Err(error)), Err(expected));
    }
    assert_eq!(server.requests(), [""; 0]);
}

#[tokio::test]
async fn a_key_that_kms_lacks_does_not_pass_for_a_missing_file() {
    let rejection =
        |code: &str| reply_with(400, "", &format!(r#"{{"__type": "{code}", "message": "No.\nhunter2"}}"#));
    let replies =
        [ok(r#"{"Plaintext": "a2V5"}"#), rejection("NotFoundException"), rejection("ThrottlingException")];
    let server = Server::scripted(replies).await;
    let kms = key_unwrapper(&properties(&server.url, &[("encryption.kms-type", "aws")])).unwrap().unwrap();
    for expected in [Ok(b"key".to_vec()), Err(Denied), Err(Throttled)] {
        assert_eq!(kind(kms.unwrap_key("master", b"wrapped").await), expected);
    }
    assert!(server.requests()[0].contains("/us-east-1/kms/aws4_request"));

    assert!(key_unwrapper(&BTreeMap::new()).unwrap().is_none());
    let other = key_unwrapper(&properties(&server.url, &[("encryption.kms-type", "gcp")])).err().unwrap();
    assert_eq!(other.to_string(), "encryption.kms-type: the KMS `gcp` is not supported");
}
