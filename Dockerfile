FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked && deploy/rootfs.sh target/release/oncegate /rootfs

FROM scratch
COPY --from=build /rootfs /
# An empty folder that the gate's user owns, so that a new named volume is writable.
COPY --from=build --chown=65532:65532 /rootfs/tmp /var/lib/oncegate
LABEL org.opencontainers.image.title="oncegate" \
      org.opencontainers.image.description="A reverse proxy that makes writes to a CMS safe to retry" \
      org.opencontainers.image.licenses="MIT OR Apache-2.0"
# Loopback is out of reach from outside a container. The admin API stays there, for `docker exec`.
ENV PATH=/usr/local/bin ONCEGATE_LISTEN=0.0.0.0:8440 ONCEGATE_METRICS_LISTEN=0.0.0.0:8441
# Large uploads are spooled to the volume, since the root may be read-only.
ENV TMPDIR=/var/lib/oncegate
USER 65532:65532
# The default store is ./oncegate-data. Setting ONCEGATE_DATA here would override a file's PostgreSQL.
WORKDIR /var/lib/oncegate
VOLUME /var/lib/oncegate
EXPOSE 8440 8441
ENTRYPOINT ["oncegate"]
CMD ["serve"]
