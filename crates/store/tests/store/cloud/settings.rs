//! Properties that change who asks, who pays, and how a file is written.

use calve_core::ErrorKind::{Config, Denied, Refused};
use calve_core::async_trait;
use calve_store::internal::is_storage_property;
use calve_store::{Grant, VendedCredentials};

use super::*;

const KEY: &str = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";

type Settings<'a> = &'a [(&'a str, &'a str)];

/// A read, a write and a delete, as they were sent.
async fn sent(root: &str, settings: Settings<'_>) -> Vec<String> {
    let server = Server::scripted([ok("<DeleteResult><Deleted><Key>k</Key></Deleted></DeleteResult>")]).await;
    let (storage, path) = (Storage::new(properties(&server.url, settings)).unwrap(), format!("{root}k"));
    storage.read(&path).await.unwrap();
    storage.replace(&path, "").await.unwrap();
    storage.remove(&path).await.unwrap();
    server.requests()
}

#[tokio::test]
async fn each_header_goes_with_the_requests_that_need_it() {
    let (all, files, writes) = ([true; 3], [true, true, false], [false, true, false]);
    let own_key = [("s3.sse.type", "custom"), ("s3.sse.key", KEY)];
    let cases: &[(&str, Settings<'_>, &str, [bool; 3])] = &[
        (S3, &[("s3.requester-pays", "true")], "x-amz-request-payer: requester", all),
        (S3, &[("s3.acl", "bucket-owner-full-control")], "x-amz-acl: bucket-owner-full-control", writes),
        (S3, &[("s3.write.storage-class", "STANDARD_IA")], "x-amz-storage-class: STANDARD_IA", writes),
        (
            S3,
            &[("s3.write.tags.a", "b&c"), ("s3.write.tags.d", "é")],
            "x-amz-tagging: a=b%26c&d=%C3%A9",
            writes,
        ),
        (S3, &[("s3.sse.type", "S3")], "x-amz-server-side-encryption: AES256", writes),
        (S3, &[("s3.sse.type", "dsse-kms")], "x-amz-server-side-encryption: aws:kms:dsse", writes),
        (S3, &[("s3.server-side-encryption", "AES256")], "x-amz-server-side-encryption: AES256", writes),
        (S3, &[("s3.sse-kms-key-id", "id")], "x-amz-server-side-encryption: aws:kms", writes),
        (S3, &[("s3.sse-kms-key-id", "id")], "x-amz-server-side-encryption-aws-kms-key-id: id", writes),
        (
            S3,
            &[("s3.sse.type", "kms"), ("s3.sse.key", "id")],
            "x-amz-server-side-encryption-aws-kms-key-id: id",
            writes,
        ),
        (S3, &own_key, "x-amz-server-side-encryption-customer-key-md5: hRasmdxgYDKV3nvbahU1MA==", files),
        (GCS, &[("gcs.user-project", "p")], "x-goog-user-project: p", all),
        (GCS, &[("gcs.requester-pays", "true"), ("gcs.project-id", "p")], "x-goog-user-project: p", all),
        (GCS, &[("gcs.project-id", "p")], "x-goog-user-project: p", [false; 3]),
        (
            GCS,
            &[("gcs.encryption-key", KEY)],
            "x-goog-encryption-key-sha256: PrG9Q5lH63YpmOVmzMLgmceREYsvQFecxPfaK1Bht/k=",
            files,
        ),
        (GCS, &[("gcs.decryption-key", KEY)], "x-goog-encryption-algorithm: AES256", [true, false, false]),
    ];
    for (root, settings, header, expected) in cases {
        let requests = sent(root, settings).await;
        let has_header = Vec::from_iter(requests.iter().map(|it| it.contains(&format!("\r\n{header}\r\n"))));
        assert_eq!(has_header, expected, "{header}");
        assert!(settings.iter().all(|(name, _)| is_storage_property(name)), "a server may send {settings:?}");
    }
}

#[tokio::test]
async fn a_store_is_reached_where_the_properties_say() {
    let server = Server::scripted([ok("")]).await;
    let (host, plain) = (server.url.trim_start_matches("http://"), ("adls.blob-storage-scheme", "http"));
    let cases: &[(&str, Settings<'_>, &str)] = &[
        (S3, &[("s3.access-points.bucket", "point-s3alias")], "GET /point-s3alias/k"),
        (AZURE, &[("adls.endpoint", ""), plain, ("adls.account-host", host)], "GET /bucket/k"),
        (AZURE, &[("adls.endpoint", ""), plain, ("adls.blob-storage-authority", host)], "GET /acct/bucket/k"),
        (AZURE, &[("adls.sas-token", ""), ("adls.anon", "true")], "GET /bucket/k?"),
        (S3, &[("http-client.proxy-endpoint", &server.url)], &format!("GET {}/bucket/k", server.url)),
    ];
    for (root, settings, expected) in cases {
        Storage::new(properties(&server.url, settings)).unwrap().read(&format!("{root}k")).await.unwrap();
        assert_eq!(server.targets().last().unwrap(), expected);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_tagged_is_not_deleted() {
    let server = Server::new(|request| match request.contains("?tagging") {
        true => failure(403, "AccessDenied"),
        false => ok(""),
    });
    let server = server.await;
    let storage = Storage::new(properties(&server.url, &[("s3.delete.tags.state", "deleted")])).unwrap();
    assert_eq!(kind(storage.remove("s3://bucket/k").await), Err(Denied));
    assert_eq!(server.targets(), ["GET /bucket/k?tagging", "HEAD /bucket/k"]);
}

struct Sends(&'static str, &'static str);

#[async_trait]
impl VendedCredentials for Sends {
    async fn grants(&self) -> Result<Vec<Grant>, PortError> {
        Ok(vec![Grant::new("", [(self.0.to_owned(), self.1.to_owned())].into())])
    }
}

#[tokio::test]
async fn another_identity_is_refused_whoever_asks_for_it_until_the_user_turns_it_off() {
    for (root, name, value, off) in [
        (S3, "client.factory", "com.example.Factory", ""),
        (S3, "s3.client-factory-impl", "com.example.Factory", ""),
        (S3, "glue.lakeformation-enabled", "true", "false"),
        (S3, "s3.access-grants.enabled", "True", "false"),
        (GCS, "gcs.impersonate.service-account", "other@example.com", ""),
        (AZURE, "adls.credential", "hunter2", ""),
    ] {
        let (server, path) = (Server::scripted([ok("")]).await, format!("{root}k"));
        let own = |value| Storage::new(properties(&server.url, &[(name, value)])).unwrap();
        for storage in [own(value), server.storage().with_vended(Arc::new(Sends(name, value)))] {
            let error = storage.read(&path).await.unwrap_err();
            assert_eq!((error.subject(), kind::<()>(Err(error.clone()))), (name, Err(Refused)));
            assert_eq!(kind(storage.remove(&path).await), Err(Config), "it must not pass for one odd key");
        }
        assert!(server.requests().is_empty() && is_storage_property(name));
        own(off).with_vended(Arc::new(Sends(name, value))).read(&path).await.unwrap();
    }
}

#[tokio::test]
async fn a_provider_of_credentials_is_refused_unless_keys_take_its_place() {
    let server = Server::scripted([ok("")]).await;
    let read = async |root: &str, settings: Settings<'_>| {
        Storage::new(properties(&server.url, settings)).unwrap().read(&format!("{root}k")).await
    };
    let no_keys = [("client.access-key-id", ""), ("client.secret-access-key", ""), ("adls.sas-token", "")];
    for (root, name) in [(S3, "client.credentials-provider"), (AZURE, "adls.token-credential-provider")] {
        let provider = [(name, "com.example.Provider")];
        read(root, &provider).await.unwrap();
        // Unsigned, so that no chain of credentials could start.
        let settings = [&provider[..], &no_keys, &[("s3.anonymous", "true")]].concat();
        let error = read(root, &settings).await.unwrap_err();
        assert_eq!((error.kind(), error.subject()), (Refused, name));
    }
    read(S3, &[("client.factory", "org.apache.iceberg.aws.AssumeRoleAwsClientFactory")]).await.unwrap();
}

#[tokio::test]
async fn a_bad_value_is_named_and_not_shown() {
    let server = Server::scripted([ok("")]).await;
    let cases: &[(&str, Settings<'_>, &str)] = &[
        (S3, &[("s3.acl", "hunter2\nx")], "s3.acl"),
        (S3, &[("s3.sse.type", "custom"), ("s3.sse.key", "hunter2")], "s3.sse.key"),
        (S3, &[("s3.sse.type", "custom"), ("s3.sse.key", KEY), ("s3.sse.md5", "x")], "s3.sse.md5"),
        (GCS, &[("gcs.encryption-key", "hunter2")], "gcs.encryption-key"),
        (GCS, &[("gcs.requester-pays", "true")], "gcs.project-id"),
        (GCS, &[("ssl.cabundle", "/no/such.pem")], "/no/such.pem"),
        (AZURE, &[("ssl.cabundle", concat!(env!("CARGO_MANIFEST_DIR"), "/LICENSE"))], "ssl.cabundle"),
    ];
    for (root, settings, subject) in cases {
        let storage = Storage::new(properties(&server.url, settings)).unwrap();
        let error = storage.read(&format!("{root}k")).await.unwrap_err();
        assert_eq!((error.subject(), kind::<()>(Err(error.clone()))), (*subject, Err(Config)));
    }
    assert_eq!(server.requests(), [""; 0]);
}
