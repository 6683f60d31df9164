//! The rules of `spec.probeResponse`, as users write them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A kind of request and the answer to it. Every condition must hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProbeRule {
    /// The request's method. Absent means any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    #[schemars(extend("enum" = ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"]))]
    pub method: Option<String>,
    /// The request's decoded path. Absent means any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<PathMatch>,
    /// Headers that the request must have. Names ignore case.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub headers: Vec<HeaderMatch>,
    /// Query parameters that the request must have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub query_params: Vec<QueryMatch>,
    /// The answer.
    pub response: ProbeAnswer,
}

/// A condition on the path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PathMatch {
    /// How to compare. The default, PathPrefix, compares whole segments. A RegularExpression is not anchored.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub type_: Option<PathMatchType>,
    /// The path, prefix or expression. Defaults to /.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub value: Option<String>,
}

/// The ways to compare a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(
    missing_docs,
    reason = "comments on variants would turn the schema's enum into a oneOf"
)]
pub enum PathMatchType {
    Exact,
    PathPrefix,
    RegularExpression,
}

/// A condition on a header. Any one of its values may match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeaderMatch {
    /// The header's name.
    #[schemars(length(max = 256))]
    pub name: String,
    /// The value or expression.
    #[schemars(length(max = 4096))]
    pub value: String,
    /// How to compare. Defaults to Exact.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub type_: Option<ValueMatchType>,
}

/// A condition on a query parameter. Any one of its values may match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QueryMatch {
    /// The parameter's name.
    #[schemars(length(max = 256))]
    pub name: String,
    /// The decoded value, or an expression.
    #[schemars(length(max = 1024))]
    pub value: String,
    /// How to compare. Defaults to Exact.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub type_: Option<ValueMatchType>,
}

/// The ways to compare a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(
    missing_docs,
    reason = "comments on variants would turn the schema's enum into a oneOf"
)]
pub enum ValueMatchType {
    Exact,
    RegularExpression,
}

/// The answer to a matching request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProbeAnswer {
    /// The status code. Defaults to 200.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "i32", extend("enum" = [200, 204, 400, 401, 403, 404, 500, 502, 503, 504]))]
    pub status: Option<u16>,
    /// The body.
    pub body: String,
}
