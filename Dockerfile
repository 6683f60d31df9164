FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package elasti

# The program carries its own root certificates and time zones, and needs only the C library.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/elasti /elasti
USER 65532:65532
ENTRYPOINT ["/elasti"]
