FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release && bash deploy/image/root.sh target/release/dsh-exporter /image && mkdir /state

FROM scratch
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /state /state
USER 65532:65532
ENV DSH_EXPORTER_STATE_DIR=/state
ENV DSH_EXPORTER_WEB_LISTEN_ADDRESS=:9465
EXPOSE 9465
ENTRYPOINT ["/dsh-exporter"]
