use axum::http::HeaderMap;
use weir_edge::ProxyTrust;

#[test]
fn every_sample_resolves_to_its_key() {
    let rows: Vec<&str> = include_str!("client-address.tsv").lines().filter(|line| !line.starts_with('#')).collect();
    assert_eq!(rows.len(), 17);
    for row in rows {
        let [trust, proxies, prefix, peer, forwarded, key] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let trust = ProxyTrust { enabled: trust == "true", known_proxies: proxies.parse().into_iter().collect() };
        let lines = forwarded.split(" | ").filter(|line| *line != "-");
        let headers: HeaderMap =
            lines.map(|line| ("x-forwarded-for".parse().unwrap(), line.parse().unwrap())).collect();
        let peer = if peer.contains(':') { format!("[{peer}]:1") } else { format!("{peer}:1") };
        let peer: std::net::SocketAddr = peer.parse().unwrap();
        let partition = trust.resolve(Some(peer.ip()), &headers).partition(prefix.parse().unwrap());
        assert_eq!(partition.to_string(), key, "{row}");
    }
}

#[test]
fn a_malformed_last_hop_never_yields_an_earlier_one() {
    let trust = ProxyTrust { enabled: true, known_proxies: vec![] };
    let peer = "192.0.2.1".parse().ok();
    for last in ["", "[::1", "[::1]x", "[::1]:x", "1.2.3.4:99999", "1.2.3", "é"] {
        let headers = HeaderMap::from_iter([(
            "x-forwarded-for".parse().unwrap(),
            axum::http::HeaderValue::from_bytes(format!("198.51.100.9, {last}").as_bytes()).unwrap(),
        )]);
        assert_eq!(trust.resolve(peer, &headers).address, peer, "{last}");
    }
}

#[test]
fn other_forwarded_headers_count_from_a_trusted_proxy_alone_and_by_their_last_value() {
    let lines =
        ["a.example", "b.example, c.example"].map(|line| ("x-forwarded-host".parse().unwrap(), line.parse().unwrap()));
    let headers = HeaderMap::from_iter(lines);
    for (enabled, host) in [(true, Some("c.example")), (false, None)] {
        let client = ProxyTrust { enabled, known_proxies: vec![] }.resolve("192.0.2.1".parse().ok(), &headers);
        assert_eq!(client.forwarded(&headers, "x-forwarded-host"), host);
        assert_eq!(client.to_string(), "192.0.2.1");
    }
}
