use calve_core::{
    FileKind, ManifestContent, ManifestFile, ManifestList, ManifestReader, PathMap, SnapshotRoot,
    TableMetadata,
};

/// Checks a reader on a whole table whose summaries have true totals, and in which a file was removed.
pub async fn reader(metadata: &TableMetadata, reader: &dyn ManifestReader, map: &PathMap) {
    assert!(!metadata.snapshots().is_empty(), "the table needs snapshots");
    for root in SnapshotRoot::all(metadata, metadata.snapshots()) {
        let manifests = match root.manifest_list(map).expect("the table has its keys") {
            Some(list) => reader.manifests(&list).await.expect("the list can be read"),
            None => root.embedded_manifests(),
        };
        let (mut data, mut deletes) = (0, 0);
        for mut manifest in manifests.rows {
            manifest.path = map.resolve(&manifest.path).into_owned();
            let files = reader.live_files(&manifest).await.expect("the manifest can be read");
            let count = files.len() as u64;
            assert_eq!(
                count,
                manifest.live_files_count.unwrap_or(count),
                "live entries of {}",
                manifest.path
            );
            let holds_data = manifest.content == ManifestContent::Data;
            assert!(
                files
                    .iter()
                    .all(|file| file.kind.is_content() && (file.kind == FileKind::Data) == holds_data)
            );
            *if holds_data { &mut data } else { &mut deletes } += count;
        }
        let summary = root.snapshot.summary();
        let total = |key: &str| summary.get(key).map_or(0, |total| total.parse().expect("a number"));
        assert_eq!(
            (data, deletes),
            (total("total-data-files"), total("total-delete-files")),
            "DELETED entries do not count"
        );
    }

    let absent = format!("{}/metadata/never-written.avro", map.resolve(metadata.location()));
    let list = reader.manifests(&ManifestList::new(&absent)).await.map(drop);
    let manifest = reader.live_files(&ManifestFile::new(&absent)).await.map(drop);
    for answer in [list, manifest] {
        let error = answer.expect_err("a missing file is not an empty one");
        assert!(
            error.is_not_found() && error.subject() == absent,
            "not-found, with the file's name: {error}"
        );
    }
}
