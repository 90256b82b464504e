// Decides who may use the server: API keys, and the web sites whose pages a browser may act for.
#pragma once

#include <string>

#include "serve/routes/route.h"

namespace onmt {

// The checks throw HttpError.
class AccessPolicy {
 public:
  // Throws UserError.
  AccessPolicy(const ServeOptions& options, bool on_loopback);

  bool has_keys() const { return !keys_.empty(); }
  void check_key(const RouteCall& call) const;

  // Refuses what a browser sends for the page of a site that is not allowed.
  void check_site(const HttpRequest& request, RouteAccess access) const;
  // Whether the request's Origin is in -allow_origins.
  bool allows_origin_of(const HttpRequest& request) const;

 private:
  bool is_own_host(std::string_view authority) const;

  Words keys_;
  Words origins_;  // in lower case
  Words own_hosts_;
  bool on_loopback_;
};

}  // namespace onmt
