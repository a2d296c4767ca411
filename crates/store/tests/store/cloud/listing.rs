use calve_core::ErrorKind::{Config, Denied, Invalid, Transient};
use calve_core::{FileLister, Journal};
use futures::TryStreamExt;

use super::*;
use crate::gather;

fn page(keys: &[&str], rest: &str) -> String {
    let object = |key| format!("<Contents><Key>{key}</Key><Size>0</Size></Contents>");
    ok(&format!("<ListBucketResult>{}{rest}</ListBucketResult>", keys.iter().map(object).collect::<String>()))
}

const MORE: &str = "<IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>";

#[tokio::test]
async fn h06_odd_keys_and_markers_hide_no_neighbour() {
    for root in [S3, GCS] {
        let odd = page(
            &["t/", "t/a ", "t/a/./b", "t/a//b", "t/c&#x1;", "t/d/", "t/d_$folder$", "t/e\u{fffd}"],
            MORE,
        );
        let server = Server::scripted([odd, page(&["t/z&amp;"], "")]).await;
        let full = |names: &[&str]| names.iter().map(|name| format!("{root}t/{name}")).collect::<Vec<_>>();
        let listed = gather(server.storage().list(&format!("{root}t/"))).await;
        assert_eq!(listed, [full(&["a ", "a//b", "z&"]), vec![], full(&["a/./b", "c\u{1}", "e\u{fffd}"])]);
        assert!(server.requests()[1].contains("continuation-token=next"));
    }
}

#[tokio::test]
async fn h08_azure_s_folders_are_no_files() {
    let server = Server::scripted([ok(r#"<EnumerationResults><Blobs>
        <Blob><Name>t/gen2</Name><Properties><ResourceType>directory</ResourceType></Properties></Blob>
        <Blob><Name>t/wasb</Name><Metadata><Hdi_isfolder>true</Hdi_isfolder></Metadata></Blob>
        <Blob><Name Encoded="true">t/%EF%BF%BF</Name></Blob>
        <Blob><Name>t/f</Name><Properties><Content-Length>0</Content-Length></Properties></Blob>
    </Blobs><NextMarker/></EnumerationResults>"#)]);
    let listed = gather(server.await.storage().list(&format!("{AZURE}t/"))).await;
    assert_eq!(listed, [vec![format!("{AZURE}t/f")], vec![], vec![format!("{AZURE}t/%EF%BF%BF")]]);
}

#[tokio::test]
async fn a_broken_page_is_fetched_again_and_only_when_polled() {
    let broken = page(&["t/b"], "").replace("</ListBucketResult>", "");
    let server = Server::scripted([page(&["t/a"], MORE), broken, page(&["t/b"], "")]).await;
    let storage = server.patient_storage();
    let mut pages = storage.list("s3://bucket/t/");
    pages.try_next().await.unwrap();
    assert_eq!(server.requests().len(), 1);
    assert_eq!(gather(pages).await[0], ["s3://bucket/t/b"]);
}

#[tokio::test]
async fn h27_a_failed_listing_is_never_an_empty_one() {
    let cases = [
        (failure(403, "AccessDenied"), Denied),
        (failure(404, "NoSuchBucket"), Config),
        (reply_with(404, "", ""), Config),
        (ok("<html><body>Please log in</body></html>"), Transient),
        (page(&[], "<IsTruncated>true</IsTruncated>"), Invalid),
        (page(&[], MORE), Invalid),
        (page(&["elsewhere/k"], ""), Invalid),
    ];
    for (reply, expected) in cases {
        let storage = Server::scripted([reply.clone()]).await.storage();
        assert_eq!(kind(storage.journal("s3://bucket/t").entries().await), Err(expected), "{reply}");
    }
}

#[tokio::test]
async fn keys_out_of_order_fail_a_listing_after_a_key() {
    for keys in [["t/c/x", "t/c-x"], ["t/a", "t/c"]] {
        let storage = Server::scripted([page(&keys, "")]).await.storage();
        assert_eq!(
            kind(storage.list_after("s3://bucket/t/", "s3://bucket/t/b").try_next().await),
            Err(Invalid)
        );
    }
}

#[tokio::test]
async fn seaweedfs_is_known_not_to_list_in_order() {
    let storage = Server::scripted([reply_with(200, "server: SeaweedFS 30GB 4.18\r\n", "")]).await.storage();
    storage.read("s3://bucket/k").await.unwrap();
    assert!(!storage.supports_start_after(S3) && storage.supports_start_after("s3://other/"));
}
