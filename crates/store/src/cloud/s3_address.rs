//! Where an S3 bucket is reached.

use calve_core::PortError;
use reqwest::Url;

use crate::properties::{Properties, bad_setting};

pub(super) struct Address {
    /// What stands for the bucket in a URL: its name, or that of its access point.
    name: String,
    pub(super) endpoint: Option<Url>,
    virtual_hosted: bool,
    dual_stack: bool,
    /// The region of an access point that is given by its ARN.
    pub(super) access_point_region: Option<String>,
}

impl Address {
    pub(super) fn new(
        bucket: &str,
        endpoint: Option<Url>,
        properties: Properties<'_>,
    ) -> Result<Self, PortError> {
        let setting = format!("s3.access-points.{bucket}");
        let (name, access_point_region) = match properties.get(&setting) {
            Some(point) => access_point(point).ok_or_else(|| {
                bad_setting(&setting, "must be the alias or the ARN of an access point in one region")
            })?,
            None => (bucket.to_owned(), None),
        };
        let path_style = properties.flag("s3.path-style-access")?;
        let wanted =
            properties.flag("s3.force-virtual-addressing")?.or(path_style.map(|path_style| !path_style));
        // A certificate's wildcard covers one label, and an IP address has no subdomains.
        let fits_in_host = is_label(&name) && endpoint.as_ref().is_none_or(|url| url.domain().is_some());
        let virtual_hosted =
            fits_in_host && (access_point_region.is_some() || wanted.unwrap_or(endpoint.is_none()));
        let dual_stack = properties.flag("s3.dualstack-enabled")?.unwrap_or(false);
        Ok(Self { name, endpoint, virtual_hosted, dual_stack, access_point_region })
    }

    /// The zone of one of AWS's directory buckets.
    pub(super) fn zone(&self) -> Option<&str> {
        let name = self.name.strip_suffix("--x-s3").filter(|_| self.endpoint.is_none())?;
        Some(name.rsplit_once("--")?.1)
    }

    /// The bucket's URL, without a trailing slash.
    pub(super) fn url(&self, region: &str) -> Result<String, PortError> {
        if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Err(bad_setting("s3.region", format!("`{}` is not a region", region.escape_debug())));
        }
        let server = match &self.endpoint {
            Some(endpoint) => endpoint.as_str().trim_end_matches('/').to_owned(),
            None => self.aws_server(region),
        };
        Ok(match self.virtual_hosted || self.zone().is_some() {
            true => server.replacen("://", &format!("://{}.", self.name), 1),
            false => format!("{server}/{}", self.name),
        })
    }

    fn aws_server(&self, region: &str) -> String {
        let service = match (self.zone(), &self.access_point_region) {
            (Some(zone), _) => format!("s3express-{zone}"),
            (None, Some(_)) => "s3-accesspoint".to_owned(),
            (None, None) => "s3".to_owned(),
        };
        let stack = if self.dual_stack { ".dualstack" } else { "" };
        let country = if region.starts_with("cn-") { ".cn" } else { "" };
        format!("https://{service}{stack}.{region}.amazonaws.com{country}")
    }
}

/// The name that an access point has in a host, and its region if `point` is an ARN.
fn access_point(point: &str) -> Option<(String, Option<String>)> {
    let (name, region) = match Vec::from_iter(point.split([':', '/']))[..] {
        [alias] => (alias.to_owned(), None),
        ["arn", _, "s3", region, account, "accesspoint", name] if !region.is_empty() => {
            (format!("{name}-{account}"), Some(region.to_owned()))
        }
        _ => return None,
    };
    is_label(&name).then_some((name, region))
}

fn is_label(name: &str) -> bool {
    name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hosts are those that botocore's endpoint rules give.
    #[test]
    fn a_bucket_has_the_address_that_aws_gives_it() {
        let arn = ("s3.access-points.lake", "arn:aws:s3:eu-west-1:123456789012:accesspoint/ap");
        let dual_stack = ("s3.dualstack-enabled", "true");
        let url = |bucket, region, settings: &[(&str, &str)]| {
            let properties = settings.iter().map(|&(name, value)| (name.into(), value.into())).collect();
            let address = Address::new(bucket, None, Properties(&properties))?;
            address.url(address.access_point_region.as_deref().unwrap_or(region))
        };
        for (bucket, region, settings, expected) in [
            ("lake", "us-west-2", &[][..], "lake.s3.us-west-2.amazonaws.com"),
            ("a.b", "us-west-2", &[dual_stack], "s3.dualstack.us-west-2.amazonaws.com/a.b"),
            ("lake", "cn-north-1", &[dual_stack], "lake.s3.dualstack.cn-north-1.amazonaws.com.cn"),
            (
                "b--usw2-az1--x-s3",
                "us-west-2",
                &[],
                "b--usw2-az1--x-s3.s3express-usw2-az1.us-west-2.amazonaws.com",
            ),
            ("lake", "us-west-2", &[arn], "ap-123456789012.s3-accesspoint.eu-west-1.amazonaws.com"),
            ("other", "us-west-2", &[arn], "other.s3.us-west-2.amazonaws.com"),
            ("lake", "us-west-2", &[(arn.0, "ap-x-s3alias")], "ap-x-s3alias.s3.us-west-2.amazonaws.com"),
        ] {
            assert_eq!(url(bucket, region, settings), Ok(format!("https://{expected}")));
        }
        for point in ["arn:aws:s3::123456789012:accesspoint/many.mrap", "elsewhere.example/x", "a@b"] {
            assert_eq!(url("lake", "us-west-2", &[(arn.0, point)]).unwrap_err().subject(), arn.0);
        }
    }
}
