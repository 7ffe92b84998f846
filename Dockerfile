FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path node --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates gpgv \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --user-group compeer \
    && install -d -o compeer -g compeer -m 700 /data
COPY --from=build /usr/local/bin/compeer /usr/local/bin/
USER compeer
ENV COMPEER_DATA=/data
VOLUME /data
EXPOSE 1119 4119/udp 8443 1143
ENTRYPOINT ["compeer"]
# The ports are open only as far as they are published, and then readers need a login.
CMD ["serve", "--nntp", "0.0.0.0:1119", "--mesh", "0.0.0.0:4119", "--https", "0.0.0.0:8443", "--imap", "0.0.0.0:1143"]
