//! The protocol that a Service port declares.

/// What a Service port's `appProtocol`, or else its name, says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Declared {
    /// The client speaks first, so a connection on which nothing has been sent is no caller.
    Http,
    /// The same is true of TLS.
    Tls,
    /// The server may speak first, so nothing is read or waited for.
    Tcp,
    /// The port says neither.
    Nothing,
}

/// Whether a Service port's name, such as `http-metrics`, says that it is only for scrapers.
pub fn is_metrics_port(name: &str) -> bool {
    name.split('-').any(|word| word == "metrics")
}

/// Whether a Service port speaks HTTP/1 in the clear, by its declaration or else by its number. Only
/// there does a connection on which the pod spoke last surely have nothing in flight.
pub fn is_plain_http(app_protocol: Option<&str>, port_name: &str, number: u16) -> bool {
    let is_http = |text: &str| {
        let mut words = text.split('-');
        words
            .next()
            .is_some_and(|word| word.eq_ignore_ascii_case("http"))
    };
    match (app_protocol, Declared::parse(port_name)) {
        (Some(protocol), _) => is_http(protocol),
        (None, Some(_)) => is_http(port_name),
        (None, None) => matches!(number, 80 | 8080),
    }
}

impl Declared {
    /// Reads a port's declaration.
    pub fn by(app_protocol: Option<&str>, port_name: &str) -> Self {
        app_protocol
            .and_then(Self::parse)
            .or(Self::parse(port_name))
            .unwrap_or(Self::Nothing)
    }

    /// Reads a name such as `grpc`, `http-admin` or `kubernetes.io/h2c`.
    fn parse(text: &str) -> Option<Self> {
        let first_word = text
            .trim_start_matches("kubernetes.io/")
            .split('-')
            .next()?;
        match first_word.to_lowercase().as_str() {
            "http" | "http2" | "h2c" | "grpc" | "ws" => Some(Self::Http),
            "https" | "tls" | "wss" => Some(Self::Tls),
            "tcp" => Some(Self::Tcp),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_http_1_in_the_clear_is_plain_http() {
        assert!(is_plain_http(Some("HTTP"), "grpc", 1) && is_plain_http(None, "http-admin", 1));
        assert!(is_plain_http(None, "web", 80) && !is_plain_http(None, "web", 5432));
        for name in ["https", "grpc", "http2", "ws", "tcp-db"] {
            assert!(!is_plain_http(None, name, 80) && !is_plain_http(Some(name), "http", 80));
        }
    }

    #[test]
    fn app_protocol_outranks_the_name() {
        assert_eq!(
            Declared::by(Some("kubernetes.io/h2c"), "tcp"),
            Declared::Http
        );
        assert_eq!(Declared::by(Some("mysql"), "tcp-db"), Declared::Tcp);
        assert_eq!(Declared::by(None, "httpd"), Declared::Nothing);
    }
}
