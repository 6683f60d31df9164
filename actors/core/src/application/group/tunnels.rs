//! Well-known tunnels. A tunnel only dials out, so once it slept no visitor could wake its group.

/// The ends of their images' names.
const IMAGES: &[&str] = &[
    "cloudflared",
    "ngrok/ngrok",
    "tailscale/tailscale",
    "frpc",
    "inlets",
    "inlets-pro",
    "chisel",
    "rathole",
    "zrok",
    "localtunnel",
    "ekzhang/bore",
    "twingate/connector",
    "netbirdio/netbird",
    "fosrl/newt",
    "autossh",
];

/// Whether a container's image is a tunnel's, under any registry and tag.
pub fn is_tunnel(image: &str) -> bool {
    let name = image.split('@').next().unwrap_or_default();
    let untagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let path = format!("/{}", untagged.map_or(name, |(path, _)| path));
    IMAGES
        .iter()
        .any(|known| path.ends_with(&format!("/{known}")))
}

#[cfg(test)]
mod tests {
    use super::is_tunnel;

    #[test]
    fn a_tunnel_is_known_under_any_registry_tag_or_digest() {
        for image in [
            "cloudflare/cloudflared:2025.1",
            "mirror:5000/cloudflared",
            "ngrok/ngrok:3@sha256:ab",
            "frpc",
        ] {
            assert!(is_tunnel(image), "{image}");
        }
        for image in [
            "cloudflared-exporter",
            "cloudflared/shop:1",
            "shop:cloudflared",
            "acme/connector",
        ] {
            assert!(!is_tunnel(image), "{image}");
        }
    }
}
