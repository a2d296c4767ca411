//! Loads, listings and commits.

use calve_core::{AddSnapshot, ErrorKind};

use super::server::{HANG_UP, Seen, Server};
use super::*;

pub(super) fn answer(metadata: &Value) -> Value {
    let file = format!("{}/metadata/00001-a.metadata.json", metadata["location"].as_str().unwrap());
    json!({"metadata-location": file, "metadata": metadata})
}

fn error(status: u16, message: &str) -> (u16, Value) {
    (status, json!({"error": {"message": message, "type": "X", "code": status}}))
}

/// A catalog with the table `metadata`. A commit for which `post` has no answer succeeds.
async fn serve(
    config: Value,
    metadata: Value,
    mut post: impl FnMut(&Seen) -> Option<(u16, Value)> + Send + 'static,
) -> (Server, OpenedTable) {
    let server = Server::start(move |seen| match &*seen.line {
        "GET /v1/config" => (200, config.clone()),
        "GET /v1/namespaces/db/tables/t?snapshots=all" => (200, answer(&metadata)),
        "POST /v1/namespaces/db/tables/t" => post(seen).unwrap_or_else(|| (200, answer(&metadata))),
        other => panic!("{other}"),
    })
    .await;
    let table = open(&server.uri, &settings(&[("snapshot-loading-mode", "refs")])).await.unwrap();
    (server, table)
}

fn removing(removal: Removal) -> Commit {
    Commit::new(COMMIT_ID, 0, Change::Remove(removal))
}

fn removed_ids(request: &Seen) -> Vec<Vec<i64>> {
    let updates = request.json()["updates"].as_array().unwrap().clone();
    updates.iter().filter_map(|update| serde_json::from_value(update["snapshot-ids"].clone()).ok()).collect()
}

#[tokio::test]
async fn h18_a_removal_asserts_the_uuid_and_every_ref() {
    let mut metadata = table_json("/wh/t", 4);
    metadata["refs"]["old"] = json!({"snapshot-id": 1, "type": "tag"});
    let statistics = |id| json!({"snapshot-id": id, "statistics-path": "s"});
    metadata["statistics"] = json!([statistics(1), statistics(4)]);
    metadata["partition-statistics"] = json!([statistics(2)]);
    let (server, table) = serve(json!({}), metadata, |_| None).await;

    assert_eq!(commit(&table, &removing(removal([]))).await, Ok(CommitOutcome::Committed));
    assert!(commit(&table, &expiry(1)).await.unwrap_err().message().contains("\"old\""));
    assert!(server.seen("POST").is_empty());

    let mut change = removal([1, 2]);
    (change.refs, change.schema_ids, change.spec_ids) = (vec!["old".into()], vec![0], vec![1]);
    assert_eq!(commit(&table, &removing(change)).await, Ok(CommitOutcome::Committed));
    let expected = json!({
        "requirements": [
            {"type": "assert-table-uuid", "uuid": UUID},
            {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": 4},
            {"type": "assert-ref-snapshot-id", "ref": "old", "snapshot-id": 1},
            {"type": "assert-default-spec-id", "default-spec-id": 2},
            {"type": "assert-current-schema-id", "current-schema-id": 3},
        ],
        "updates": [
            {"action": "remove-snapshot-ref", "ref-name": "old"},
            {"action": "remove-statistics", "snapshot-id": 1},
            {"action": "remove-partition-statistics", "snapshot-id": 2},
            {"action": "remove-snapshots", "snapshot-ids": [1, 2]},
            {"action": "remove-partition-specs", "spec-ids": [1]},
            {"action": "remove-schemas", "schema-ids": [0]},
        ],
    });
    assert_eq!(server.seen("POST")[0].json(), expected);
}

#[tokio::test]
async fn a_new_snapshot_keeps_the_retention_of_its_branch() {
    let mut metadata = table_json("/wh/t", 2);
    metadata["refs"]["main"]["min-snapshots-to-keep"] = 7.into();
    let (server, table) = serve(json!({}), metadata, |_| None).await;
    let snapshot = table_json("/wh/t", 3)["snapshots"][2].clone();
    let add = AddSnapshot::new("main", serde_json::from_str(&snapshot.to_string()).unwrap());
    let outcome = commit(&table, &Commit::new(COMMIT_ID, 0, Change::AddSnapshot(add))).await;
    assert_eq!(outcome, Ok(CommitOutcome::Committed));
    let moved = json!({
        "action": "set-snapshot-ref", "ref-name": "main", "snapshot-id": 3, "type": "branch",
        "min-snapshots-to-keep": 7,
    });
    let updates = json!([{"action": "add-snapshot", "snapshot": snapshot}, moved]);
    assert_eq!(server.seen("POST")[0].json()["updates"], updates);
}

#[tokio::test]
async fn h20_each_status_is_a_conflict_a_failure_or_unknown_and_is_sent_once() {
    let statuses = [409, 400, 401, 403, 404, 500, 502, 503, 504, 408, 200, HANG_UP];
    let mut answers = statuses.into_iter();
    let (server, table) =
        serve(json!({}), table_json("/wh/t", 3), move |_| Some(error(answers.next()?, "no"))).await;
    for status in statuses {
        match (status, commit(&table, &expiry(1)).await) {
            (409, Ok(CommitOutcome::Conflict)) => {}
            (400..=404, Err(error)) => {
                assert_eq!(error.kind() == ErrorKind::Denied, matches!(status, 401 | 403))
            }
            (500.. | 408 | 200 | HANG_UP, Ok(CommitOutcome::Unknown(_))) => {}
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(server.seen("POST").len(), statuses.len());
    assert_eq!(server.seen("POST")[0].header("idempotency-key"), "");
}

#[tokio::test]
async fn h20_a_request_in_doubt_is_repeated_only_under_its_idempotency_key() {
    let mut answers = [429, 504, HANG_UP, 200, 504, 409].into_iter();
    let post = move |_: &Seen| answers.next().filter(|status| *status != 200).map(|status| error(status, ""));
    let (server, table) =
        serve(json!({"idempotency-key-lifetime": "P1D"}), table_json("/wh/t", 3), post).await;
    assert_eq!(commit(&table, &expiry(1)).await, Ok(CommitOutcome::Committed));
    assert!(matches!(commit(&table, &expiry(2)).await, Ok(CommitOutcome::Unknown(_))));

    let mut keys: Vec<_> =
        server.seen("POST").iter().map(|seen| seen.header("idempotency-key").to_owned()).collect();
    assert_eq!((keys.len(), keys[0].parse::<uuid::Uuid>().unwrap().get_version_num()), (6, 7));
    keys.dedup();
    assert_eq!(keys.len(), 2);
}

#[tokio::test]
async fn h30_many_snapshots_go_in_chunks_oldest_first() {
    let mut metadata = table_json("/wh/t", 2600);
    metadata["refs"]["old"] = json!({"snapshot-id": 2000, "type": "tag"});
    let (server, table) = serve(json!({}), metadata, |_| None).await;
    let mut change = removal(1..=2500);
    (change.refs, change.schema_ids) = (vec!["old".into()], vec![0]);
    assert_eq!(commit(&table, &removing(change)).await, Ok(CommitOutcome::Committed));

    let requests = server.seen("POST");
    let chunks: Vec<_> = requests.iter().flat_map(removed_ids).collect();
    assert_eq!(chunks.iter().map(Vec::len).collect::<Vec<_>>(), [1000, 1000, 500]);
    assert_eq!(chunks.concat(), (1..=2500).collect::<Vec<_>>());
    let has = |text| requests.iter().map(|request| request.body.contains(text)).collect::<Vec<_>>();
    assert_eq!(has("remove-snapshot-ref"), [true, false, false]);
    assert_eq!(has(r#""ref":"old","snapshot-id":null"#), [false, true, true]);
    assert_eq!(has("remove-schemas"), [false, false, true]);
}

#[tokio::test]
async fn h18_a_tag_that_appears_between_chunks_ends_the_commit() {
    let mut tagged = table_json("/wh/t", 1200);
    tagged["refs"]["saved"] = json!({"snapshot-id": 1100, "type": "tag"});
    let (server, table) =
        serve(json!({}), table_json("/wh/t", 1200), move |_| Some((200, answer(&tagged)))).await;
    assert_eq!(commit(&table, &removing(removal(1..1200))).await, Ok(CommitOutcome::Conflict));
    assert_eq!(server.seen("POST").len(), 1);
}

#[tokio::test]
async fn h30_an_old_server_gets_one_id_in_each_update() {
    for (status, message) in
        [(400, "Malformed"), (500, "Invalid set of snapshot ids to remove. Expected one")]
    {
        let post = move |seen: &Seen| (removed_ids(seen)[0].len() > 1).then(|| error(status, message));
        let (server, table) = serve(json!({}), table_json("/wh/t", 3), post).await;
        for _ in 0..2 {
            assert_eq!(commit(&table, &removing(removal([1, 2]))).await, Ok(CommitOutcome::Committed));
        }
        let sent: Vec<_> = server.seen("POST").iter().map(removed_ids).collect();
        assert_eq!(sent, [vec![vec![1, 2]], vec![vec![1], vec![2]], vec![vec![1], vec![2]]]);
    }
}

#[tokio::test]
async fn h14_an_answer_with_only_ref_heads_is_refused_unless_the_file_agrees() {
    let disk = Disk::new();
    let whole = table_json(&disk.path("t"), 3);
    let mut heads = whole.clone();
    heads["snapshots"] = json!([whole["snapshots"][2]]);
    let trimmed = answer(&heads);
    let server = Server::start(move |_| (200, trimmed.clone())).await;

    disk.write("t/metadata/00001-a.metadata.json", &whole);
    assert_eq!(open(&server.uri, &settings(&[])).await.unwrap_err().kind(), ErrorKind::Refused);
    disk.write("t/metadata/00001-a.metadata.json", &heads);
    assert_eq!(ids(&open(&server.uri, &settings(&[])).await.unwrap().metadata), [3]);
}

#[tokio::test]
async fn h03_catalogs_with_their_own_branches_are_refused() {
    let server = Server::start(|_| (200, json!({"overrides": {"nessie.is-nessie-catalog": "true"}}))).await;
    for (path, product) in [("/iceberg", "Nessie"), ("/mds/iceberg/api", "lakeFS")] {
        let error = connect(&format!("{}{path}", server.uri), &settings(&[])).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Refused && error.message().starts_with(product), "{error}");
    }
}

#[tokio::test]
async fn lists_nested_namespaces_page_by_page_under_the_prefix() {
    let mut is_first = true;
    let server = Server::start(move |seen| {
        let body = match seen.line.replace("GET /api/v1/", "").replace("wh/1/namespaces", "").as_str() {
            _ if std::mem::take(&mut is_first) => return error(503, "starting"),
            "config?warehouse=s3%3A%2F%2Fb" => {
                json!({"defaults": {"prefix": "x"}, "overrides": {"prefix": "wh/1"}})
            }
            "?pageToken=" => json!({"namespaces": [["a b"]], "next-page-token": "p+2"}),
            "?pageToken=p%2B2" => json!({"namespaces": [["flat"]], "next-page-token": null}),
            "?parent=a%20b&pageToken=" => json!({"namespaces": [["a b"], ["a b", "c/d"]]}),
            "?parent=a%20b%1Fc%2Fd&pageToken=" => json!({"namespaces": []}),
            "?parent=flat&pageToken=" => return error(400, "no nesting"),
            "/a%20b%1Fc%2Fd/tables?pageToken=" => {
                json!({"identifiers": [{"name": "t.1"}], "next-page-token": "2"})
            }
            "/a%20b%1Fc%2Fd/tables?pageToken=2" => json!({"identifiers": [{"name": "u"}]}),
            "/a%20b/tables?pageToken=" | "/flat/tables?pageToken=" | "/flat/views/v" => json!({}),
            _ => return error(404, ""),
        };
        (200, body)
    })
    .await;
    let settings = settings(&[("warehouse", "s3://b"), ("prefix", "mine")]);
    let catalog = connect(&format!("{}/api/", server.uri), &settings).await.unwrap();
    assert_eq!(texts(catalog.namespaces().await), ["a b", "a b.c/d", "flat"]);
    assert_eq!(texts(catalog.all_tables().await), ["a b.c/d.`t.1`", "a b.c/d.u"]);

    let open = async |name| catalog.open(&TableName::parse(name).unwrap()).await.unwrap_err();
    assert!(open("flat.v").await.message().contains("a view"));
    assert!(open("flat.nope").await.is_not_found());
    assert_eq!(open("flat.`..`").await.kind(), ErrorKind::Config);
}

#[tokio::test]
async fn a_catalog_whose_endpoints_lack_commits_is_read_only() {
    let load = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}";
    for (endpoints, is_read_only) in [
        (json!(null), false),
        (json!([]), false),
        (json!([load, "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}"]), false),
        (json!([load, "POST v1/namespaces/{ns}/tables/{name}/"]), false),
        (json!([load, "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}/metrics"]), true),
    ] {
        let (_server, table) = serve(json!({"endpoints": endpoints}), table_json("/wh/t", 3), |_| None).await;
        assert_eq!([table.refusal.is_some(), table.committer.is_none()], [is_read_only; 2], "{endpoints}");
    }
}

#[tokio::test]
async fn each_request_outlasts_a_busy_catalog() {
    let mut turns = [429, 503, HANG_UP, 200].into_iter().cycle();
    let reply = answer(&table_json("/wh/t", 3));
    let server = Server::start(move |_| (turns.next().unwrap(), reply.clone())).await;
    open(&server.uri, &settings(&[])).await.unwrap();
    assert_eq!([server.seen("config").len(), server.seen("tables").len()], [4, 4]);
}

#[tokio::test]
async fn a_silent_catalog_is_given_up_on() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let uri = format!("http://{}", listener.local_addr().unwrap());
    let settings = settings(&[("rest.client.socket-timeout-ms", "100"), ("retry.total-timeout-ms", "300")]);
    let error = connect(&uri, &settings).await.unwrap_err();
    assert_eq!((error.kind(), error.message()), (ErrorKind::Transient, "no answer for 0.1 s"));
}
