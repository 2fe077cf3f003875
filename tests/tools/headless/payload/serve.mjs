// Payload's own REST handlers, without Next.js: so no admin panel and no GraphQL.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';
import { sqliteAdapter } from '@payloadcms/db-sqlite';
import { buildConfig, getPayload, handleEndpoints } from 'payload';

process.env.NODE_ENV = 'development'; // otherwise the tables are not created
const [full, writer, narrow, url] = [randomUUID(), randomUUID(), randomUUID(), `http://127.0.0.1:${process.env.PORT}`];
const admin = ({ req }) => req.user?.email === 'admin@example.com';
const readsArticles = ({ req }) => (req.user?.email === 'narrow@example.com' ? { _status: { equals: 'published' } } : admin({ req }));
const access = { create: admin, read: admin, readVersions: admin, update: admin, delete: admin };

const config = await buildConfig({
  secret: process.env.SECRET,
  telemetry: false,
  typescript: { autoGenerate: false },
  admin: { importMap: { autoGenerate: false } },
  db: sqliteAdapter({ client: { url: 'file:site.db' } }),
  localization: { locales: ['en', 'fr'], defaultLocale: 'en' },
  collections: [
    { slug: 'users', auth: { useAPIKey: true }, access, fields: [] },
    {
      slug: 'articles',
      versions: { drafts: true },
      access: { ...access, create: ({ req }) => Boolean(req.user), read: readsArticles },
      fields: [
        { name: 'title', type: 'text', localized: true },
        { name: 'slug', type: 'text' },
        { name: 'body', type: 'textarea', localized: true },
      ],
    },
    {
      slug: 'votes',
      access,
      fields: [
        { name: 'title', type: 'text' },
        { name: 'code', type: 'text' },
        { name: 'at', type: 'date' },
        { name: 'article', type: 'relationship', relationTo: 'articles' },
      ],
    },
    { slug: 'logs', timestamps: false, access, fields: [{ name: 'title', type: 'text' }] },
    { slug: 'media', upload: { staticDir: 'media' }, access, fields: [{ name: 'title', type: 'text' }] },
  ],
});
const cms = await getPayload({ config });
for (const [name, apiKey] of Object.entries({ admin: full, writer, narrow })) {
  await cms.create({ collection: 'users', data: { email: `${name}@example.com`, password: randomUUID(), enableAPIKey: true, apiKey } });
}

async function relay(incoming, outgoing) {
  const { method, headers } = incoming;
  const body = await buffer(incoming);
  const request = new Request(url + incoming.url, { method, headers, body: body.length ? body : undefined });
  const answer = await handleEndpoints({ config, request });
  outgoing.writeHead(answer.status, Object.fromEntries(answer.headers)).end(Buffer.from(await answer.arrayBuffer()));
}

http
  .createServer((incoming, outgoing) => relay(incoming, outgoing).catch((error) => {
    console.error(error);
    outgoing.destroy();
  }))
  .listen(process.env.PORT, '127.0.0.1', () => fs.writeFileSync('ready', `CMS_TOKEN=${full}\nCMS_WRITER_TOKEN=${writer}\nCMS_NARROW_TOKEN=${narrow}\n`));
