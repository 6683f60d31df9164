//! Requests whose answer is one object, or one page of a list.

use super::{
    json::JsonStream,
    shape::{Field, Pruned, whole},
};
use kube::{
    Client,
    core::{ApiResource, DynamicObject, ListMeta, Request, Resource, request},
};
use std::io;

/// A request as kube's [`Request`] builds it.
type Built = Result<http::Request<Vec<u8>>, request::Error>;

/// The builder of requests for a kind. An empty namespace means all of them.
pub fn request_for(kind: &ApiResource, namespace: &str) -> Request {
    let namespace = Some(namespace).filter(|name| !name.is_empty());
    Request::new(DynamicObject::url_path(kind, namespace))
}

/// Sends a request, and keeps these fields of the object that comes back.
pub async fn read_object(
    client: &Client,
    request: Built,
    shape: &'static [Field],
) -> kube::Result<Pruned> {
    let mut stream = open(client, request).await?;
    let read = async {
        let object = Pruned::read(&mut stream, shape).await?;
        // Only a connection that has been read to the end is used again.
        stream.peek().await?;
        Ok(object)
    };
    read.await.map_err(kube::Error::ReadEvents)
}

pub(super) async fn open(client: &Client, request: Built) -> kube::Result<JsonStream> {
    let request = request.map_err(kube::Error::BuildRequest)?;
    Ok(JsonStream::new(client.request_stream(request).await?))
}

/// One page of a list, which is read one item at a time.
pub struct Page {
    stream: JsonStream,
    shape: &'static [Field],
    is_among_items: bool,
    /// The page's own metadata. It is known once the last item has been read.
    pub metadata: ListMeta,
}

impl Page {
    /// Sends the request for it. These fields of each item will be kept.
    pub async fn open(
        client: &Client,
        request: Built,
        shape: &'static [Field],
    ) -> kube::Result<Self> {
        let mut stream = open(client, request).await?;
        stream.take(b'{').await.map_err(kube::Error::ReadEvents)?;
        Ok(Self {
            stream,
            shape,
            is_among_items: false,
            metadata: ListMeta::default(),
        })
    }

    /// The next item. It must not be called again after the end.
    pub async fn next(&mut self) -> kube::Result<Option<Pruned>> {
        self.read_next().await.map_err(kube::Error::ReadEvents)
    }

    /// The token that asks for the next page, if there is one.
    pub fn continue_token(&self) -> Option<String> {
        self.metadata
            .continue_
            .clone()
            .filter(|token| !token.is_empty())
    }

    async fn read_next(&mut self) -> io::Result<Option<Pruned>> {
        const METADATA: &[Field] = &[whole("resourceVersion"), whole("continue")];
        let stream = &mut self.stream;
        loop {
            if self.is_among_items && !stream.take(b']').await? {
                return Pruned::read(stream, self.shape).await.map(Some);
            }
            self.is_among_items = false;
            match stream.key().await?.as_deref() {
                Some(b"items") if stream.take(b'[').await? => self.is_among_items = true,
                Some(b"metadata") => {
                    let metadata = Pruned::read(stream, METADATA).await?;
                    self.metadata = metadata.decode().map_err(io::Error::other)?;
                }
                Some(_) => stream.skip().await?,
                None => return stream.peek().await.map(|_| None),
            }
        }
    }
}
