# shellcheck shell=sh
# Starts Tomcat with Debian's settings, and one page.
home=$TOOLS/debian/usr/share/tomcat10
mkdir -p /tmp/base/webapps/ROOT
cp -r "$home/etc" /tmp/base/conf
echo 'Hello, at <%= new java.util.Date() %>' >/tmp/base/webapps/ROOT/index.jsp
exec java -cp "$home/bin/bootstrap.jar:$home/../java/*" -Dcatalina.home="$home" -Dcatalina.base=/tmp/base \
  org.apache.catalina.startup.Bootstrap start
