module.exports = require('@strapi/strapi').factories.createCoreController('api::poll-entry.poll-entry');
