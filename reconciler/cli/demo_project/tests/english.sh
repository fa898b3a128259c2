[ "$(sh app/greet.sh)" = Hello ]
