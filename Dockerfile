FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package ringkeeper

FROM debian:bookworm-slim
# curl serves the health check, and the Helm chart's sidecar.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 ringkeeper \
    && useradd --uid 10001 --gid ringkeeper --home-dir /var/lib/ringkeeper ringkeeper \
    && install --directory --owner ringkeeper --group ringkeeper /var/lib/ringkeeper
COPY --from=build /source/target/release/ringkeeper /usr/bin/ringkeeper
COPY packaging/container.toml /etc/ringkeeper/ringkeeper.toml

USER 10001:10001
WORKDIR /var/lib/ringkeeper
VOLUME /var/lib/ringkeeper
EXPOSE 2181 2888 7000 8080
HEALTHCHECK --interval=10s CMD ["curl", "--fail", "--silent", "http://127.0.0.1:7000/health/ready"]
ENTRYPOINT ["ringkeeper"]
CMD ["serve", "--config", "/etc/ringkeeper/ringkeeper.toml"]
