#pragma once

#include <string_view>

/// The few paths that are not derived from a system's packages. Words are patterns for fnmatch(3).
namespace hutch::rootfs {

/// Settings in /etc that come in even when they were generated or edited, because programs fail
/// without them. Each brings all that is under it.
inline constexpr std::string_view kAlwaysCopied =
    // The loader, and which program is which.
    "ld.so.cache ld.so.conf ld.so.conf.d alternatives os-release lsb-release debian_version shells "
    // Time, text, and the names of file types and ports.
    "localtime timezone locale.alias inputrc terminfo mime.types magic protocols services "
    // Trust anchors.
    "ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates/extracted pki/ca-trust pki/java "
    "pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf crypto-policies "
    // Documents and pictures.
    "fonts libreoffice papersize paperspecs ghostscript ImageMagick* matplotlibrc texmf groff xml "
    "sgml "
    // Languages, editors and the list of database drivers.
    "python3* perl java* jvm* maven/m2.conf maven/logging R mono vim vimrc manpath.config "
    "odbcinst.ini";

/// Files under those directories that people put tokens in. They come in only as they were shipped.
inline constexpr std::string_view kOnlyAsShipped =
    "Renviron.site Rprofile.site net.properties *.password";

/// What never comes in from /etc, even as it was shipped.
inline constexpr std::string_view kNeverCopied =
    // An organisation's own packages put its credentials in these.
    "pip.conf xdg/pip uv xdg/uv conda npmrc gemrc maven/settings.xml gitconfig netrc "
    "apt/auth.conf* "
    "apt/apt.conf* apt/sources.list* yum.conf yum.repos.d dnf docker containers mysql my.cnf* "
    "odbc.ini pg_service.conf */pg_service.conf "
    // These would replace a command's PATH and prompt.
    "profile profile.d bash.bashrc bashrc environment "
    // Nothing boots, logs in or runs on a timer in a sandbox.
    "systemd init.d rc?.d cron* pam.d apparmor.d";

/// Files that list certificate authorities, for the TLS libraries that no variable can redirect.
inline constexpr std::string_view kBundles =
    "/etc/ssl/certs/ca-certificates.crt /etc/ssl/cert.pem /etc/pki/tls/certs/ca-bundle.crt "
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem "
    "/etc/ca-certificates/extracted/tls-ca-bundle.pem";

/// Data that no package's symlink shows the way to, or that matters too much to depend on one:
/// the font cache, the gems that root installed, and the data of Ghostscript and TeX.
inline constexpr std::string_view kAlwaysShared =
    "/var/cache/fontconfig /var/lib/gems /var/lib/ghostscript /var/lib/texmf";

/// Where a program keeps any user's temporary files. In a sandbox these lead to /tmp.
inline constexpr std::string_view kTemporary = "/var/lib/php/sessions";

/// Tools that are installed with the prefix /usr or /usr/local keep their credentials there.
inline constexpr std::string_view kCovered =
    "/usr/etc/npmrc /usr/local/etc/npmrc /usr/etc/gitconfig /usr/local/etc/gitconfig "
    "/usr/pip.conf /usr/local/pip.conf /usr/local/etc/pip.conf /usr/local/etc/my.cnf "
    "/usr/local/etc/odbc.ini /usr/share/maven/conf/settings.xml /usr/local/maven/conf/settings.xml";

/// Maven refuses an empty file.
inline constexpr const char* kBlankMavenSettings = "<settings/>\n";

}  // namespace hutch::rootfs
