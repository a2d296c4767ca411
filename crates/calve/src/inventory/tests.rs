use std::io::Write;

use flate2::write::GzEncoder;

use super::*;

/// 2024-06-21T15:04:05Z.
pub(super) const TIME: i64 = 1_718_982_245_000;
const PLAIN: &str =
    "file_path,last_modified,size\ns3://b/é 1,2024-06-21T15:04:05Z,1234\n\"s3://b/a,%3A\",,\n";

fn read(content: impl AsRef<[u8]>) -> Result<Vec<ListedFile>, PortError> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    read_inventory(file.path())?.collect()
}

pub(super) fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_way_to_save_a_list_gives_the_same_files() {
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{PLAIN}").encode_utf16().flat_map(unit).collect();
    let json = "{\"file_path\":\"s3://b/é 1\",\"last_modified\":1718982245000,\"size\":1234}\r\n\n{\"File Path\":\"s3://b/a,%3A\"}";
    let texts = [
        PLAIN,
        &PLAIN.replace('\n', "\r"),
        &format!("\u{feff}{}", PLAIN.replace('\n', "\r\n\r\n")),
        &format!("{PLAIN}file_path,last_modified,size\ns3://b/folder/,,0\n,,\nTotal,,1234\n# the end"),
        &PLAIN.replace("1234", "1.234E+03"),
        &format!("```json\n# June\n{json}\n```"),
        "sep=;\nFiles of June\n;;\nSize;LAST MODIFIED;File-Path;\n1.234;21.06.2024 15:04:05;s3://b/é 1;\n;NULL;s3://b/a,%3A;",
        "path \t mtime \t bytes\ns3://b/é 1  \t 1718982245 \t 1234.0\ns3://b/a,%3A\t\t\n",
        "last_modified| size| file_path\n\"Fri, 21 Jun 2024 15:04:05 GMT\"| 1,234| \"s3://b/é 1\"\n| | s3://b/a,%3A",
        "```csv\nmtime,size,path\nUTC,bytes,\n1718982245,1234,s3://b/é 1\n,,\"s3://b/a,%3A\"\nTotal,1234,\n```\n",
        json,
    ];
    let (start, end) = PLAIN.as_bytes().split_at(40);
    let packed = [
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        [gzip(start), gzip(end)].concat(),
        gzip(json.as_bytes()),
    ];
    let expected =
        [ListedFile::new("s3://b/é 1", 1234, Some(TIME)), ListedFile::new("s3://b/a,%3A", 0, None)];
    for content in texts.map(|text| text.as_bytes().to_vec()).into_iter().chain(packed) {
        assert_eq!(read(&content).as_deref(), Ok(&expected[..]), "{}", String::from_utf8_lossy(&content));
    }
}

#[test]
fn h23_every_spelling_of_a_time_gives_the_same_instant() {
    let spellings = [
        "2024-06-21 15:04:05",
        "2024-06-21T17:04:05+02:00",
        "2024-06-21 10:04:05.000 -0500",
        "2024-06-21 15:04:05,000 UTC",
        "2024/6/21 20:34:05 GMT+5:30",
        "20240621T150405Z",
        "6/21/2024 3:04:05 PM",
        "21/06/2024 15:04:05",
        "21-Jun-2024 15:04:05",
        "June 21st, 2024 at 3:04:05pm",
        "Fri Jun 21 15:04:05 UTC 2024",
        "2024年6月21日 15:04:05",
        "2024-06-21T17:04:05+02:00[Europe/Berlin]",
        "2024-06-21 17:04:05+02",
        "21.06.2024, 15:04:05",
        "21-06-2024 15:04:05",
        "Jun 21, 2024, 3:04:05\u{202f}PM",
        "Friday, the 21st of June 2024 3:04:05 p.m.",
        "21/Jun/2024 15:04:05 +0000",
        "2024-Jun-21 15:04:05",
        "Fri, 21 Jun 2024 10:04:05 -0500",
        "1718982245",
        "1718982245.0001",
        "1718982245000",
        "1718982245000000",
        "1718982245000000000",
    ];
    for spelling in spellings {
        assert_eq!(time::parse(spelling).ok(), Some(Some(TIME)), "{spelling}");
    }
    let same = |a, b| assert_eq!(time::parse(a).ok().unwrap(), time::parse(b).ok().unwrap(), "{a}");
    same("2024-06-21", "2024-06-21T23:59:59.999Z");
    same("20240621", "2024-06-21T23:59:59.999Z");
    same("2024-06-21 UTC", "2024-06-21T23:59:59.999Z");
    same("Sept. 1, 2024", "2024-09-01T23:59:59.999Z");
    same("6/6/2024 3:04 PM", "2024-06-06T15:04:00Z");
    same("01.02.2024 12:30 am", "2024-02-01T00:30:00Z");
    assert_eq!(time::parse("0").ok(), Some(None));
}

#[test]
fn h23_a_doubtful_time_is_refused_with_its_line() {
    let doubtful = [
        "01/02/2024",
        "1-2-2024 10:00",
        "21/06/24",
        "45464.6",
        "1.71898E+12",
        "171898",
        "2024-06-21 15:04 CST",
        "2024-02-30",
        "é:é",
        "2024-06-2",
        "2024-06-21 15:0",
        "2024-06-21 15:04 +053",
        "2024-06-21T15:04[Asia/Tokyo]",
        "6/21/2024 15:04 PM",
        "June 2024",
    ];
    for (time, ending) in doubtful.into_iter().zip(["\n", "\r\n", "\r"].into_iter().cycle()) {
        for tail in ["", ending] {
            let error =
                read(["file_path,last_modified", "/a,", "", &format!("/b,{time}{tail}")].join(ending))
                    .unwrap_err();
            assert!(error.message().starts_with(&format!("line 4: `{time}` is ")), "{error}");
        }
    }
}

#[test]
fn a_damaged_list_is_an_error_and_never_a_short_one() {
    let long = gzip(format!("file_path,last_modified\n{}", "/a,\n".repeat(50_000)).as_bytes());
    let cases: [(&[u8], &str); 19] = [
        (b"", "has no header with a column file_path"),
        (b"file_path,when\n", "has no header with a column last_modified"),
        (b"path,Path,mtime\n", "two columns"),
        (b"[\n {", "is a JSON array"),
        (b"ORC\n", "is an ORC file"),
        (b"path,mtime\n/a,b,2024-06-21", "line 2: has 3 values"),
        (b"path,mtime\n\"/a,\n/b,\n", "line 2: has a path with a line break"),
        (b"path,mtime,size\n/a,2024-06-21\n/b,,\n", "line 2: is cut short: it has 2 of the header's 3"),
        (b"path,mtime\ns3://b/a,\ns3:", "line 3: is cut short"),
        (b"path,mtime,size\n/a,2024-06-21,\"12", "line 2: is cut short"),
        (b"path,mtime\n/a,2024-06-21T15:04-08:00\n/b,\n/c,2024-06-21T15:04", "line 4: is cut short"),
        (b"mtime,path\n2024-06-21,/t/a.bak\n2024-06-21,/t/a", "line 3: is cut short"),
        (b"path,mtime\n/a ,\n", "line 2: the path `/a ` ends with a space"),
        (b"path,mtime\n/\xe9,\n", "line 2: is not UTF-8"),
        (b"path,mtime\n,2024-06-21\n", "line 2: has no file_path"),
        (b"path,mtime,size\n/a,,1.5\n", "line 2: `1.5` is not a size"),
        (b"{\"path\":\"/a\",\"mtime\":null}\n{\"path\":", "line 2: is not one whole JSON object"),
        (b"{\"path\":\"/a\",\"when\":1}", "no line has last_modified"),
        (&long[..long.len() - 9], "cannot be read"),
    ];
    for (content, start) in cases {
        let error = read(content).unwrap_err();
        assert!(error.message().starts_with(start) && error.hint().is_some(), "{error} should say: {start}");
    }
}

#[test]
fn a_doubtful_time_is_told_from_a_wrong_one() {
    let cases = [("01/02/2024", "the month may"), ("21/06/24", "four-digit"), ("45464", "count of days")];
    for (text, words) in cases {
        let message = time::parse(text).err().unwrap().message;
        assert!(message.contains("is ambiguous") && message.contains(words), "{message}");
    }
}

#[test]
fn no_cut_of_the_last_row_makes_a_file_look_older_or_names_another() {
    let times = [
        "2024-06-21T15:04:05-08:30",
        "2024-06-21 15:04:05.000 -0830",
        "2024-06-21T15:04:05Z",
        "2024-06-21 15:04:05",
        "2024-06-21",
        "2024/6/21",
        "20240621T150405Z",
        "6/21/2024 3:04:05 PM",
        "Fri, 21 Jun 2024 15:04:05 GMT",
        "Fri Jun 21 15:04:05 UTC 2024",
        "1718982245000",
    ];
    let layouts = [
        ("path;mtime;size\n", "PATH;TIME;12"),
        ("path;mtime\n", "PATH;TIME"),
        ("mtime;path\n", "TIME;PATH"),
        ("path;mtime\n", r#""PATH";"TIME""#),
        ("mtime;path\n", r#""TIME";"PATH""#),
        ("", r#"{"path":"PATH","mtime":"TIME"}"#),
    ];
    for (time, (header, layout)) in times.iter().flat_map(|time| layouts.map(|layout| (time, layout))) {
        let row = |path| layout.replace("PATH", path).replace("TIME", time);
        let (last, expected) = (row("/t/b.bak"), time::parse(time).ok().unwrap());
        for above in [String::new(), row("/t/a") + "\n"] {
            for end in 1..=last.len() {
                let list = format!("{header}{above}{}", &last[..end]);
                let files = read(&list);
                assert!(files.is_ok() || end < last.len(), "{list}");
                let Some(file) = files.unwrap_or_default().into_iter().nth(above.lines().count()) else {
                    continue;
                };
                let is_safe = file.path == "/t/b.bak" && file.modified_ms >= expected;
                assert!(is_safe || file.modified_ms.is_none(), "{list}");
                // Without a line break, a whole row counts unless nothing shows where it ends.
                let is_sure =
                    !above.is_empty() && !layout.ends_with("PATH") || layout.ends_with(['"', '}', '2']);
                assert!(end < last.len() || !is_sure || file.modified_ms == expected, "{list}");
            }
        }
    }
}

#[test]
fn a_stray_quote_ends_the_reading_within_one_row_limit() {
    /// Rows without end, which fail the test if far more than the limit is read.
    struct Endless(u64);
    impl io::Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0 += buffer.len() as u64;
            assert!(self.0 < 2 * LONGEST_ROW);
            buffer.iter_mut().zip(b"/b,\n".iter().cycle()).for_each(|(byte, row)| *byte = *row);
            Ok(buffer.len())
        }
    }
    let head = b"path,mtime\n/a,\n\"/stray,\n";
    let mut rows = rows_of_text("list", head, Box::new(io::Read::chain(&head[..], Endless(0)))).ok().unwrap();
    assert!(rows.next_file().is_ok());
    assert_eq!(rows.next_file().err().unwrap().message, "line 3: starts a row of more than 1 MiB");
    assert_eq!(read(format!("path,mtime\n{}", "/a,\n".repeat(300_000))).unwrap().len(), 300_000);
}
