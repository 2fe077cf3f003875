module.exports = require('@strapi/strapi').factories.createCoreRouter('api::poll-entry.poll-entry');
