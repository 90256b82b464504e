// Describes the table of routes in OpenAPI 3.1.
#include "serve/routes/route.h"

namespace onmt {
namespace {

Json openapi_content(const char* type, Json schema) {
  return {{type, {{"schema", std::move(schema)}}}};
}

Json openapi_request_body(const Route& route) {
  if (route.body != nullptr) {
    return {{"required", true},
            {"content", openapi_content("application/json", Json::parse(route.body))}};
  }
  Json schema = {{"type", "object"}, {"required", Json::array()}};
  for (const RouteField& field : route.fields) {
    Json& property = schema["properties"][field.name] = Json::parse(field.schema);
    property["description"] = field.help;
    if (field.required) schema["required"].push_back(field.name);
  }
  schema["properties"]["api_key"] = {{"type", "string"}, {"description", "Or a bearer token"}};
  Json content = openapi_content("multipart/form-data", schema);
  if (!schema["properties"].contains("file")) {
    content.update(openapi_content("application/json", schema));
    content.update(openapi_content("application/x-www-form-urlencoded", schema));
  }
  return {{"description", "These fields may also be in the query"}, {"content", content}};
}

Json openapi_responses(const Route& route) {
  const Json error = {{"$ref", "#/components/schemas/Error"}};
  Json responses;
  responses["default"] = {{"description", "A refusal or a failure"},
                          {"content", openapi_content("application/json", error)}};
  if (route.reply == nullptr) return responses;
  Json reply = Json::parse(route.reply);
  const bool may_be_error = route.family == RouteFamily::kOpenNmt && route.waits;
  if (may_be_error) reply = {{"anyOf", {reply, error}}};
  responses["200"] = {
      {"description", may_be_error ? "The result, or the model's error" : "The result"},
      {"content", openapi_content(route.reply_type, reply)}};
  return responses;
}

Json openapi_operation(const Route& route, bool has_keys) {
  const Words tags = {"LibreTranslate", "OpenNMT-py", "Server"};
  Json operation = {{"summary", route.summary},
                    {"tags", Json::array({tags[static_cast<int>(route.family)]})},
                    {"responses", openapi_responses(route)}};
  if (route.body != nullptr || !route.fields.empty()) {
    operation["requestBody"] = openapi_request_body(route);
  }
  if (route.path.ends_with('}')) {
    const bool is_id = route.path.ends_with("{id}");
    operation["parameters"].push_back({{"name", is_id ? "id" : "name"},
                                       {"in", "path"},
                                       {"required", true},
                                       {"schema", {{"type", is_id ? "integer" : "string"}}}});
  }
  if (has_keys && route.access != RouteAccess::kOpen) {
    operation["security"] = Json::parse(R"([{"bearer": []}, {"api_key": []}])");
  }
  return operation;
}

}  // namespace

Json describe_in_openapi(const std::vector<Route>& routes, bool has_keys) {
  Json description = Json::parse(R"({
    "openapi": "3.1.0",
    "info": {"title": "onmt serve", "version": ")" ONMT_VERSION R"("},
    "components": {
      "securitySchemes": {
        "bearer": {"type": "http", "scheme": "bearer"},
        "api_key": {"type": "apiKey", "in": "query", "name": "api_key"}},
      "schemas": {
        "Error": {"type": "object", "required": ["error"],
                  "properties": {"error": {"type": "string"}, "status": {"const": "error"}}}}}})");
  for (const Route& route : routes) {
    description["paths"][route.path][ascii_lower(route.method)] =
        openapi_operation(route, has_keys);
  }
  return description;
}

}  // namespace onmt
