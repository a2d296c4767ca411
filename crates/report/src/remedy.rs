//! What to do about each error.

use calve::repair::{Cause, Unrepaired};
use calve::warehouse::NotDropped;
use calve::{Error, ErrorKind, Limit, PortError, Refusal};

use crate::fields::Time;
use crate::syntax::Setting::{Apply, Call, Each, Is, Name, On, Table, Value};
use crate::syntax::{Phrase, phrase};

pub(crate) fn of_port_error(error: &PortError) -> Option<Phrase> {
    if let Some((before, setting, after)) = error.setting_hint() {
        return Some(phrase![before, setting, after]);
    }
    let fallback = match error.kind() {
        ErrorKind::Transient | ErrorKind::Throttled => {
            Some("Check that the service is up, and run it again.")
        }
        ErrorKind::Denied => Some("Check the credentials and their permissions."),
        _ => None,
    };
    error.hint().or(fallback).map(Phrase::from)
}

pub(crate) fn of_error(error: &Error) -> Option<Phrase> {
    let if_moved = phrase![". If the table was moved, add ", Name("map_path"), "."];
    Some(match error {
        Error::Refused(refusal) => of_refusal(refusal),
        Error::MissingExpired(_) => phrase![
            "Only expiring snapshots need this file. If another tool deleted it, add ",
            On("skip_missing"),
            if_moved
        ],
        Error::MissingRetained(_) => phrase![
            "A snapshot that stays needs this file, so calve cannot tell what is live. Restore the file, or see what ",
            Call("repair", vec![Table]),
            " can do",
            if_moved
        ],
        Error::Conflict { .. } => {
            "Run it again, or raise the table property commit.retry.num-retries.".into()
        }
        Error::CommitUnknown(_) => {
            "Run the same command again. calve then checks the commit's outcome, and finishes the work."
                .into()
        }
        _ => return None,
    })
}

fn of_refusal(refusal: &Refusal) -> Phrase {
    match refusal {
        Refusal::Mirror { .. } => "Compact the table with that format's own tools.".into(),
        Refusal::Damaged { .. } => phrase![
            "Run ",
            Call("verify", vec![Table]),
            " to see all of the damage, and ",
            Call("repair", vec![Table]),
            " to repair it."
        ],
        Refusal::GcDisabled => phrase![
            Call("expire", vec![Table, Is("cleanup", "metadata".into())]),
            " can still run, since it leaves the data files. If no other table shares them, set gc.enabled=true."
        ],
        Refusal::ReadOnly => phrase![
            "A metadata file may be out of date. Name the table by its location, or with ",
            Name("catalog"),
            "."
        ],
        Refusal::FutureCutoff => "Give a time in the past, or an age such as 7d.".into(),
        Refusal::Referenced { .. } => "Drop or move the ref with your engine first.".into(),
        Refusal::Pinned { .. } => {
            phrase!["If that writer is gone for good, add ", Is("writer_pin", "0s".into()), "."]
        }
        Refusal::RefsHoldRows { names } => phrase![
            "Copy any data that you need from those refs. Then add ",
            Each("drop_ref", names.clone()),
            ". You can create the refs again afterwards, at the head of main."
        ],
        Refusal::StagedHoldRows { ids } => phrase![
            "Publish the staged snapshot first, or discard it with ",
            Call("expire", vec![Table, Each("snapshot_id", ids.iter().map(ToString::to_string).collect())]),
            "."
        ],
        Refusal::Unerasable { .. } => phrase![
            "No snapshot was expired for this file. Rewrite the file with the engine that wrote it, and run \
             this again. ",
            Call("audit", vec![Table]),
            " gives the statements for Spark in its JSON result."
        ],
        Refusal::Unplanned { .. } => "Preview the erasure again, to see which snapshots expire now.".into(),
        Refusal::Limit(limit) => {
            let name = match limit {
                Limit::Files(..) => "max_files",
                Limit::Bytes(..) => "max_bytes",
                Limit::Percent(..) => "max_percent",
                _ => "max_snapshots",
            };
            phrase!["Check the plan without the limit, then raise ", Name(name), " or use an earlier cutoff."]
        }
        Refusal::Shortfall { .. } => phrase![
            "The manifest list or one of its manifests may be truncated: restore that file. If you are sure \
             that the writer got its totals wrong, add ",
            On("ignore_summary_totals"),
            "."
        ],
        Refusal::RefsUnchecked(_) => {
            phrase!["If no branch or tag is missing, run it again with ", On("skip_ref_check"), "."]
        }
        Refusal::MetadataFolderUnmapped { .. } => {
            phrase!["Add a ", Name("map_path"), " for that folder too."]
        }
        Refusal::SizesUnknown => phrase!["Give the inventory a size column, or use ", Name("max_files"), "."],
        Refusal::TableReplaced => {
            "Check that the name still means the table that you want, and run it again.".into()
        }
        Refusal::OtherTable => phrase![
            "Check ",
            Name("catalog"),
            " and ",
            Name("table"),
            ". If the table was recreated or moved, make a new plan."
        ],
        Refusal::Overlap { .. } => phrase![
            "Orphans in a shared location are removed only if the other table has gc.enabled=true, has \
             no Flink writer and, in a policy, has the same sweep settings. Otherwise leave out the other \
             table's location with ",
            Name("exclude"),
            ", or skip orphan removal for this table."
        ],
        Refusal::OverlapUnknown { .. } => phrase![
            "Run it again when that table loads. If you know that the two tables share no file, add ",
            Name("ignore_table"),
            " with its name."
        ],
        Refusal::JournalNeeded { .. } => {
            "Give the table a journal, or wait until the pending cleanup has ended.".into()
        }
        Refusal::PaimonView { .. } => {
            "Paimon writes and cleans up this view by itself. Use Paimon's own expire_snapshots and \
             remove_orphan_files."
                .into()
        }
        Refusal::Stale { .. } => {
            "Maintain the table under that name, and remove this registration without purging it. If the other \
             registration is the leftover, remove that registration instead."
                .into()
        }
        Refusal::IntentLost { until_ms, .. } => format!(
            "Wait until {}. If the table's metadata has moved, you can also copy the files of its earlier _calve \
             folder there. If the property was only copied from another table, unset it.",
            Time(*until_ms)
        )
        .into(),
        Refusal::AmbiguousSnapshot { .. } => phrase![
            "Look for a pending cleanup that was copied from another table, with ",
            Call("resume", vec![Table]),
            "."
        ],
        Refusal::ClockAhead { .. } => {
            "Correct this host's clock. Until then, snapshots and files look older than they are.".into()
        }
        Refusal::RecentCutoff => phrase![
            "Use an earlier cutoff. If nothing is writing to the table, add ",
            On("allow_recent"),
            "."
        ],
        Refusal::NotOwned { .. } | Refusal::WholeStore { .. } => phrase![
            "If nothing but this table keeps files there, add it as ",
            Name("allow_root"),
            ". A data path is often shared."
        ],
        Refusal::LinkedRoot { .. } => phrase![
            "Orphan removal never follows a link. Give the link's target as the location, and also as ",
            Name("allow_root"),
            "."
        ],
        Refusal::ForeignTable { .. } => phrase![
            "Orphan removal would delete that table's files. If that table was dropped for good, add ",
            Name("ignore_table_uuid"),
            " with its UUID."
        ],
        Refusal::Forked { .. } => phrase![
            "The table may be registered in a second catalog, or this catalog may be out of date. If nothing \
             uses those other commits, add ",
            Name("ignore_table_uuid"),
            " with the UUID."
        ],
        Refusal::OtherFormat { .. } => {
            "Clean up with that format's own tools, which know the files that its log needs.".into()
        }
        Refusal::LiveNotListed { .. } => phrase![
            "The listing may give paths in a different form than the table does, so live files would look \
             orphaned. Check ",
            Name("map_path"),
            ", symbolic links, and that an inventory is complete and not URL-encoded. ",
            Call("repair", vec![Table]),
            " shows whether the files are really gone, and what can be done then."
        ],
        Refusal::EmptyInventory { .. } => {
            "The inventory must cover the table's bucket and location. A file list needs full paths, in the \
             same form as the table's location."
                .into()
        }
        Refusal::PrefixMismatch { .. } => phrase![
            "If both paths are in the same store, add ",
            Name("equal_scheme"),
            " or ",
            Name("equal_authority"),
            ". Otherwise choose ",
            Is("prefix_mismatch", "ignore".into()),
            " or ",
            Value("delete"),
            "."
        ],
        Refusal::WorkLost { .. } => {
            "Run it again. If it happens again, look for failing disks or executors.".into()
        }
        Refusal::NothingToUndo { may_undelete: true, .. } => {
            phrase!["The bucket keeps old versions. Add ", On("undelete"), " to bring the files back."]
        }
        Refusal::NothingToUndo { .. } => phrase![
            "A snapshot can come back only while all of its files exist, which ",
            Call("expire", vec![Name("grace")]),
            " guarantees. To restore a snapshot of an earlier expiry, add ",
            Name("snapshot_id"),
            ". ",
            Call("resume", vec![Table]),
            " gives the snapshot ids of pending cleanups in its JSON result."
        ],
        Refusal::MapMisspelt { .. } => {
            phrase!["Write the first path of ", Name("map_path"), " as the table does, with the same scheme."]
        }
        Refusal::NotDropped { reason, .. } => of_purge(reason),
        Refusal::Undoing => "Run it again when the undo has ended, to clean up whatever stays expired.".into(),
        Refusal::DataLoss { .. } => phrase![
            "The preview shows which rows. If their files cannot be restored, add ",
            On("accept_data_loss"),
            "."
        ],
        Refusal::MostlyMissing { .. } => phrase![
            "The table may have been moved or copied. If so, add ",
            Name("map_path"),
            ". In a versioned bucket, try ",
            On("undelete"),
            ". If the files are really gone, add ",
            On("assume_lost"),
            "."
        ],
        Refusal::Unrepairable(obstacle) => of_unrepaired(obstacle),
        Refusal::UnusableIntent { path, .. } if path.contains("/unattached-") => phrase![
            "This record protects files that a repair could not reattach. Restore the record, or give those \
             files up with ",
            Call("repair", vec![Table, On("forget_unattached"), Apply]),
            "."
        ],
        Refusal::UnusableIntent { .. } => {
            let abandon = Call("resume", vec![Table, Is("abandon", "ID".into()), Apply]);
            phrase![Call("resume", vec![Table]), " shows this intent, and ", abandon, " drops it."]
        }
        _ => "See `calve help`.".into(),
    }
}

pub(crate) fn of_unrepaired(left: &Unrepaired) -> Phrase {
    let restore = match left.may_undelete {
        true => phrase!["The bucket keeps old versions, so try ", On("undelete"), "."],
        false => "Restore the file from a backup.".into(),
    };
    match (&left.cause, &left.rollback) {
        (Cause::OtherBranch, _) => {
            phrase!["Run ", Call("repair", vec![Table, Is("branch", left.subject.clone())]), "."]
        }
        (Cause::Tag, _) => {
            "Restore the snapshot's files, or drop the tag with your engine and repair the table again."
                .into()
        }
        (Cause::Pinned(_), _) => "Repair the table again after that writer's next commit.".into(),
        (Cause::Metadata(_), _) => phrase![
            "If a snapshot is missing, look for the last metadata file that has it. Otherwise correct the table with the engine that wrote it."
        ],
        (_, Some((branch, id))) => phrase![
            restore,
            format!(
                " Or roll {branch} back to snapshot {id} with your engine, and repair the table again. That undoes every \
                 later commit, deletes included."
            )
        ],
        (_, None) => phrase![
            restore,
            " The branch has no undamaged snapshot to roll back to. If older snapshots are still in a grace \
             period, run ",
            Call("undo", vec![Table]),
            " and repair the table again."
        ],
    }
}

fn of_purge(reason: &NotDropped) -> Phrase {
    match reason {
        NotDropped::NoTable => "Name the folder that holds the table's metadata folder. `calve warehouse` lists the dropped tables.".into(),
        NotDropped::OtherKind(_) => "No catalog can show that this table is dropped. Delete the table \
             with the tool that made it.".into(),
        NotDropped::Elsewhere(_) => phrase!["If this is a copy that you mean to delete, map that location to it with ", Name("map_path"), "."],
        NotDropped::Nested(_) => "Purge or move that table first.".into(),
        NotDropped::Unreadable(_) => "calve cannot tell which table that file belongs to. If the file is \
             only a failed write, delete it and run this again.".into(),
        NotDropped::Live(_) => "Drop the table with your engine first, if you mean to delete it.".into(),
        NotDropped::InUse(_) => phrase![
            "If that table has taken over this location, ",
            Call("orphans", vec![Table, Is("ignore_table_uuid", "UUID".into())]),
            " deletes the dropped table's files."
        ],
        NotDropped::Listed(_) => phrase!["Drop that table too, if you mean to delete its files. If it only lies around the location and needs none of them, name it with ", Name("ignore_table"), "."],
        NotDropped::EmptyCatalog => phrase![
            "Check the catalog's name, its region and your permissions. If its last table was dropped, add ",
            On("allow_empty_catalog"),
            "."
        ],
        NotDropped::Imported(_) => "Run it again. The files of that table then stay.".into(),
        NotDropped::Unchecked(_) => phrase![
            "Run it again when that table can be read. If you know that it has no file here, add ",
            Name("ignore_table"),
            " with its name."
        ],
        NotDropped::Recent(_) => phrase!["A job may still be writing to this location. Wait, or give ", Name("older_than"), " a later cutoff."],
        _ => "Make sure that no table uses its files, and delete them with the store's own tools.".into(),
    }
}
